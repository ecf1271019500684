// Runs the commands of tests/languages/behaviour.toml on this client: one JSON line in, one out.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	sendlatch "sendlatch.example/client"
	pb "sendlatch.example/client/gen/sendlatch/v1"
)

type command struct {
	Do, Grant string
	Env       map[string]string
	Timeout   float64
	Email     sendlatch.Draft
	Options   sendlatch.Options
	Context   []string
}

type reply = map[string]any

var client *sendlatch.Client

func main() {
	for commands := json.NewDecoder(os.Stdin); ; {
		var next command
		if commands.Decode(&next) != nil {
			return
		}
		result, err := run(next)
		if err != nil {
			result = reply{"error": err.Error()}
			if refusal, ok := errors.AsType[*sendlatch.Error](err); ok {
				result["reason"] = strings.TrimPrefix(refusal.Reason.String(), "ERROR_REASON_")
				result["about"] = refusal.GrantID
			} else if status.Code(err) == codes.Unavailable {
				result["reason"] = "UNAVAILABLE"
			}
		}
		if json.NewEncoder(os.Stdout).Encode(result) != nil {
			return
		}
	}
}

func run(c command) (_ reply, err error) {
	ctx, timeout := context.Background(), time.Duration(c.Timeout*float64(time.Second))
	switch c.Do {
	case "connect":
		if client != nil {
			client.Close()
		}
		for name, value := range c.Env {
			os.Setenv(name, value)
		}
		client, err = sendlatch.Dial(sendlatch.Config{Timeout: timeout})
		return reply{}, err
	case "wait":
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		grant, err := client.Wait(ctx, c.Grant)
		if err != nil && (grant == nil || err != context.DeadlineExceeded) {
			return nil, err
		}
		return reply{"grant": asJSON(grant.Grant)}, nil
	}
	action, err := sendlatch.Compose(c.Email)
	if err != nil || c.Do == "compose" {
		return reply{"action": asJSON(action)}, err
	}
	for _, text := range c.Context {
		c.Options.Context = append(c.Options.Context, &pb.Context{Kind: &pb.Context_Text{Text: text}})
	}
	grant, err := client.Request(ctx, action, c.Options)
	if err != nil {
		return nil, err
	}
	return reply{"grant": asJSON(grant.Grant), "duplicate": grant.Duplicate}, nil
}

func asJSON(message proto.Message) json.RawMessage {
	text, _ := protojson.Marshal(message)
	return text
}
