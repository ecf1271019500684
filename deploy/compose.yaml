# An agent, a sidecar with its mailer, and Mailpit as the mail server. See docs/deploy.md.
name: sendlatch

x-confined: &confined
  image: sendlatch
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # Once: makes the configuration and keys, and hands the agent its own token and the listener's certificate.
  setup:
    <<: *confined
    build: { context: .., dockerfile: deploy/Dockerfile }
    network_mode: none
    command:
      - sh
      - -ec
      - |
        test -f /etc/sendlatch/sendlatch.toml || sendlatch init /etc/sendlatch --save-tokens
        test -f /etc/sendlatch/smtp.crt || openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
          -days 825 -subj /CN=sidecar -addext subjectAltName=DNS:sidecar,DNS:localhost,IP:127.0.0.1 \
          -keyout /etc/sendlatch/smtp.key -out /etc/sendlatch/smtp.crt
        install -m 440 /etc/sendlatch/agent.token /run/agent/token
        install -m 444 /etc/sendlatch/smtp.crt /run/agent/smtp.crt
    volumes: ["config:/etc/sendlatch", "agent-token:/run/agent"]

  sidecar:
    <<: *confined
    command: [sendlatch, serve, --web, "0.0.0.0:8750", --smtp, "0.0.0.0:2587", --default-mail, "smtp://127.0.0.1:1025"]
    environment:
      SENDLATCH_PUBLIC_URL: http://127.0.0.1:8750
      SENDLATCH_TLS__CERT: /etc/sendlatch/smtp.crt
      SENDLATCH_TLS__KEY: /etc/sendlatch/smtp.key
      SENDLATCH_TOKEN_FILE: /etc/sendlatch/reviewer.token # For `docker compose exec sidecar sendlatch ...`
    depends_on:
      setup: { condition: service_completed_successfully }
    volumes: ["config:/etc/sendlatch:ro", "data:/var/lib/sendlatch", "socket:/run/sendlatch"]
    tmpfs: [/tmp]
    networks: [mail]
    ports: ["127.0.0.1:8750:8750", "127.0.0.1:8025:8025", "127.0.0.1:2587:2587"]
    healthcheck: { test: [CMD, sendlatch, health, --ready], interval: 5s }
    stop_grace_period: 30s
    restart: unless-stopped

  # In the sidecar's network namespace, with SMTP on its loopback alone.
  mailpit:
    image: axllent/mailpit:v1.27
    command: [--smtp, "127.0.0.1:1025", --listen, "0.0.0.0:8025", --disable-version-check]
    network_mode: service:sidecar

  # Put your agent's image and command here. It has the socket and its token.
  agent:
    <<: *confined
    user: "10002:10000"
    command:
      - python
      - -c
      - |
        from sendlatch import Client, compose
        client = Client()
        email = compose(sender="bot@acme.example", to="team@acme.example", subject="Week 1", text="All green.")
        print(client.wait(client.request(email, send=True).id).state.name)
    environment:
      SENDLATCH_TARGET: unix:/run/sendlatch/gate.sock
      SENDLATCH_TOKEN_FILE: /run/agent/token
    depends_on:
      sidecar: { condition: service_healthy }
    volumes: ["socket:/run/sendlatch:ro", "agent-token:/run/agent:ro"]
    networks: [agent]

networks: { agent: {}, mail: {} }
volumes: { agent-token: {}, config: {}, data: {}, socket: {} }
