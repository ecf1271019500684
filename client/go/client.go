// Package sendlatch is a thin client for the sendlatch gate. An agent uses Compose, Request and Wait.
// An adapter uses Consume, which is the only way to an email to send.
package sendlatch

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"

	pb "sendlatch.example/client/gen/sendlatch/v1"
)

// Client is safe to share between goroutines.
type Client struct {
	// Gate has every RPC, with the token and retries. To send, use Client.Consume, which checks the claim.
	Gate       pb.GateServiceClient
	connection *grpc.ClientConn
}

// Denied is the error of a Consume that gave nothing to send. With TOO_EARLY, GetRetryAfter says how long is left.
type Denied struct{ *pb.Denial }

func (d *Denied) Error() string {
	return strings.TrimPrefix(d.GetReason().String(), "DENIAL_REASON_") + ": " + d.GetMessage()
}

// Dial makes a client. It connects at the first call.
func Dial(config Config) (*Client, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("sendlatch: %w", err)
	}
	connection, err := config.open()
	if err != nil {
		return nil, fmt.Errorf("sendlatch: %w", err)
	}
	return &Client{Gate: pb.NewGateServiceClient(connection), connection: connection}, nil
}

// Close ends the connection.
func (c *Client) Close() error { return c.connection.Close() }

// Consume claims the one right to send this email. A denial is a *Denied.
func (c *Client) Consume(ctx context.Context, grantID string, action *pb.EmailAction) (*Dispatchable, error) {
	return c.consume(ctx, &pb.ConsumeRequest{GrantId: grantID, Candidate: &pb.ConsumeRequest_Action{Action: action}})
}

// ConsumeFingerprint is Consume for a worker that found the grant by List or Watch.
func (c *Client) ConsumeFingerprint(ctx context.Context, grantID, fingerprint string) (*Dispatchable, error) {
	return c.consume(ctx, &pb.ConsumeRequest{GrantId: grantID, Candidate: &pb.ConsumeRequest_Fingerprint{Fingerprint: fingerprint}})
}

func (c *Client) consume(ctx context.Context, request *pb.ConsumeRequest) (*Dispatchable, error) {
	request.AttemptId, request.Render = rand.Text(), true
	since := time.Now()
	response, err := c.Gate.Consume(ctx, request)
	if err != nil {
		return nil, err
	}
	if response.GetClaim() == nil {
		return nil, &Denied{response.GetDenial()}
	}
	return fromClaim(c.Gate, response.GetClaim(), since)
}
