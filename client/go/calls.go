package sendlatch

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "sendlatch.example/client/gen/sendlatch/v1"
)

const retryDelay = 100 * time.Millisecond

// retryUntil is the context key of a time until which a call is repeated, even past Config.Timeout.
type retryUntil struct{}

// Error is a call that the sidecar refused. status.Code reads it too.
type Error struct {
	Reason  pb.ErrorReason
	GrantID string // The existing grant that it is about, if any.
	status  *status.Status
}

func (e *Error) Error() string { return e.status.Err().Error() }

// GRPCStatus gives the status as it came.
func (e *Error) GRPCStatus() *status.Status { return e.status }

func explain(err error, trailer metadata.MD) error {
	reason := strings.Join(trailer.Get("sendlatch-reason"), "")
	if err == nil || reason == "" {
		return err
	}
	return &Error{
		Reason:  pb.ErrorReason(pb.ErrorReason_value["ERROR_REASON_"+reason]),
		GrantID: strings.Join(trailer.Get("sendlatch-grant"), ""),
		status:  status.Convert(err),
	}
}

func isTransient(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return status.Code(err) == codes.Unavailable || (ok && refusal.Reason == pb.ErrorReason_ERROR_REASON_BUSY)
}

// unary repeats a call unchanged, which every RPC makes safe. Consume's attempt id recovers a lost reply.
func (c Config) unary(ctx context.Context, method string, request, reply any, on *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	giveUp := time.Now().Add(c.Timeout)
	if until, ok := ctx.Value(retryUntil{}).(time.Time); ok && until.After(giveUp) {
		giveUp = until
	}
	for ; ; time.Sleep(retryDelay) {
		signed, err := c.withToken(ctx)
		if err != nil {
			return err
		}
		var trailer metadata.MD
		err = invoke(signed, method, request, reply, on, append(slices.Clip(options), grpc.Trailer(&trailer))...)
		if err = explain(err, trailer); !isTransient(err) || time.Now().After(giveUp) {
			return err
		}
	}
}

func (c Config) stream(ctx context.Context, about *grpc.StreamDesc, on *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	signed, err := c.withToken(ctx)
	if err != nil {
		return nil, err
	}
	return open(signed, about, on, method, options...)
}
