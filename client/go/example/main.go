// An adapter: consumes a grant, hands the rendered email to an SMTP relay on this machine, and reports.
//
//	go run ./example 127.0.0.1:2525 GRANT < action.json
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/smtp"
	"net/textproto"
	"os"

	"google.golang.org/protobuf/encoding/protojson"

	sendlatch "sendlatch.example/client"
	pb "sendlatch.example/client/gen/sendlatch/v1"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: example SMTP_HOST:PORT GRANT < action.json")
	}
	action, ctx := &pb.EmailAction{}, context.Background()
	if err := protojson.Unmarshal(must(io.ReadAll(os.Stdin)), action); err != nil {
		log.Fatal(err)
	}
	client := must(sendlatch.Dial(sendlatch.Config{}))
	defer client.Close()
	relay := must(smtp.Dial(os.Args[1])) // Before Consume, so that an outage spends nothing.
	defer relay.Close()

	dispatchable := must(client.Consume(ctx, os.Args[2], action))
	grant := must(dispatchable.Send(ctx, func(email sendlatch.Email) (pb.Outcome, string) { return deliver(relay, email) }))
	fmt.Println(grant.GetState(), grant.GetReason())
}

func deliver(relay *smtp.Client, email sendlatch.Email) (pb.Outcome, string) {
	utf8, _ := relay.Extension("SMTPUTF8")
	eightBit, _ := relay.Extension("8BITMIME")
	if (email.GetSmtputf8() && !utf8) || (email.GetEightBit() && !eightBit) {
		return pb.Outcome_OUTCOME_REFUSED, "The relay lacks SMTPUTF8 or 8BITMIME."
	}
	if err := relay.Mail(email.GetSender()); err != nil {
		return failure(err, pb.Outcome_OUTCOME_NOT_SENT)
	}
	for _, recipient := range email.GetRecipients() {
		if err := relay.Rcpt(recipient); err != nil { // Then nobody gets it.
			return failure(fmt.Errorf("%s: %w", recipient, err), pb.Outcome_OUTCOME_NOT_SENT)
		}
	}
	data, err := relay.Data()
	if err == nil {
		_, err = data.Write(email.GetMime())
	}
	if err != nil {
		return failure(err, pb.Outcome_OUTCOME_NOT_SENT)
	}
	if email.LeaseIsShort() {
		return pb.Outcome_OUTCOME_NOT_SENT, "The lease was about to end."
	}
	if err := data.Close(); err != nil { // The final dot: the point of no return.
		return failure(err, pb.Outcome_OUTCOME_UNCERTAIN)
	}
	return pb.Outcome_OUTCOME_ACCEPTED, "The relay accepted it."
}

// failure reads the relay's reply, if there was one.
func failure(err error, withoutReply pb.Outcome) (pb.Outcome, string) {
	var reply *textproto.Error
	switch {
	case !errors.As(err, &reply) || reply.Code < 400:
		return withoutReply, err.Error()
	case reply.Code < 500:
		return pb.Outcome_OUTCOME_NOT_SENT, err.Error()
	default:
		return pb.Outcome_OUTCOME_REFUSED, err.Error()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
