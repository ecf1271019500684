set -e
swaks --server "127.0.0.1:$PORT" --auth-user agent --auth-password "$TOKEN" --silent 2 \
  --from bot@acme.example --to hans@customer.example,archive@acme.example \
  --h-From "Zoë <bot@acme.example>" --h-To '"Müller, Hans" <hans@customer.example>' \
  --h-Subject Prüfbericht --h-Message-Id "<swaks@app>" --body $'See you.\n.\nZoë' \
  --attach-name données.xlsx --attach @données.xlsx \
  --attach-name invite.ics --attach-type text/calendar --attach @invite.ics
echo "<swaks@app>"
