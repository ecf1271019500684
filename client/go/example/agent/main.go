// An agent: asks the sidecar to send an email, and waits to hear what became of it.
package main

import (
	"context"
	"fmt"
	"log"

	sendlatch "sendlatch.example/client"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	client, err := sendlatch.Dial(sendlatch.Config{})
	if err != nil {
		return err
	}
	defer client.Close()
	email, err := sendlatch.Compose(sendlatch.Draft{
		Sender: "Bot <bot@acme.example>", To: []string{"team@acme.example"},
		Subject: "From Go", Text: "All green.", Task: "weekly-summary",
	})
	if err != nil {
		return err
	}
	grant, err := client.Request(ctx, email, sendlatch.Options{Send: true})
	if err != nil {
		return err
	}
	if grant, err = client.Wait(ctx, grant.GetId()); err != nil {
		return err
	}
	fmt.Println(grant.GetState(), grant.GetReason())
	return nil
}
