package sendlatch

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "sendlatch.example/client/gen/sendlatch/v1"
)

const maxWaitForSendAt = time.Minute

// Grant is a snapshot of a grant. Its Action is the email, checked against the fingerprint, unless it is Purged.
//
// A REJECTED grant with ChangesRequested is no refusal: Reason is the reviewer's feedback, and
// Options.Revises links a redraft to it.
type Grant struct {
	*pb.Grant
	Duplicate bool // Request found this grant and made none.
}

// Options are those of RequestRequest, in gate.proto.
type Options struct {
	Send    bool   // The sidecar's mailer sends it on approval. Otherwise your adapter does.
	Key     string // A later request with this key gets the same grant. Without one, a request for the same email does.
	Note    string // For the reviewer.
	Context []*pb.Context
	Revises string // The grant that this is a redraft of.
	Merge   bool
	Review  bool
	Retry   bool
	SendAt  time.Time // It goes no sooner than this. The zero time means on approval.
}

// Request asks for an email to be approved. Asking again, as it does after a lost reply, makes no second grant.
func (c *Client) Request(ctx context.Context, action *pb.EmailAction, options Options) (*Grant, error) {
	if action == nil {
		return nil, errors.New("sendlatch: Request needs an email")
	}
	action = proto.CloneOf(action)
	request := &pb.RequestRequest{
		Action: action, Send: options.Send, Key: options.Key, Note: options.Note, Context: options.Context,
		Revises: options.Revises, Merge: options.Merge, Review: options.Review, Retry: options.Retry,
	}
	if !options.SendAt.IsZero() {
		request.SendAt = timestamppb.New(options.SendAt)
	}
	response, err := c.Gate.Request(ctx, request)
	if err != nil {
		return nil, err
	}
	grant := response.GetGrant()
	if request.SendAt != nil && grant.GetSendAt() == nil {
		// A sidecar that does not know the field has ignored it, and would send on approval.
		if !response.GetDuplicate() {
			_, err = c.Gate.Revoke(ctx, &pb.RevokeRequest{Scope: &pb.RevokeRequest_GrantId{GrantId: grant.GetId()}})
		}
		return nil, errors.Join(errors.New("sendlatch: this sidecar is too old for SendAt; see grant "+grant.GetId()), err)
	}
	action.Tenant, action.Actor, grant.Action = grant.GetTenant(), grant.GetActor(), action
	if err := verify(action, grant.GetFingerprint()); err != nil {
		return nil, err
	}
	return &Grant{grant, response.GetDuplicate()}, nil
}

// Get reads a grant with its email.
func (c *Client) Get(ctx context.Context, grantID string) (*Grant, error) {
	response, err := c.Gate.Get(ctx, &pb.GetRequest{GrantId: grantID})
	if err != nil {
		return nil, err
	}
	grant := response.GetGrant()
	if !grant.GetPurged() {
		if err := verify(grant.GetAction(), grant.GetFingerprint()); err != nil {
			return nil, err
		}
	}
	return &Grant{Grant: grant}, nil
}

// Wait returns once a grant is decided, or with Send once delivery ends. It follows edits, so the result may have
// another id and email. Once it has reached the sidecar, it outlasts any restart. An approved grant whose SendAt
// is more than a minute ahead is returned at once, and is Scheduled.
//
// If ctx ends first, it returns ctx's error and the grant as last seen, if it was. That is no rejection.
func (c *Client) Wait(ctx context.Context, grantID string) (*Grant, error) {
	grant, err := c.Get(ctx, grantID)
	for err == nil && !grant.isSettled() {
		if grant.GetState() != pb.State_STATE_SUPERSEDED {
			err = c.follow(ctx, grant)
		} else if edit, failure := c.Get(ctx, grant.GetSupersededBy()); failure == nil {
			grant = edit
		} else {
			err = failure
		}
		if isTransient(err) {
			time.Sleep(retryDelay)
			err = nil
		}
	}
	// The sidecar may see the deadline pass just before ctx does.
	if deadline, ok := ctx.Deadline(); ok && status.Code(err) == codes.DeadlineExceeded && time.Until(deadline) < time.Second {
		<-ctx.Done()
	}
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return grant, err
}

// follow keeps a grant up to date until it has settled or been edited, or its watch should be opened again.
func (c *Client) follow(ctx context.Context, grant *Grant) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watch, err := c.Gate.Watch(ctx, &pb.WatchRequest{GrantId: grant.GetId()})
	if err != nil {
		return err
	}
	for accepted := false; !grant.isSettled() && grant.GetState() != pb.State_STATE_SUPERSEDED; accepted = true {
		response, err := watch.Recv()
		switch {
		case err == io.EOF:
			return status.Error(codes.Unavailable, "the watch ended")
		case accepted && status.Code(err) == codes.Unauthenticated:
			return nil // The token was removed while it waited, and its file may hold the next.
		case err != nil:
			return explain(err, watch.Trailer())
		}
		for _, latest := range response.GetGrants() {
			latest.Action, grant.Grant = grant.GetAction(), latest
		}
	}
	return nil
}

// Scheduled says that it is approved, and by this machine's clock is waiting for its SendAt.
func (g *Grant) Scheduled() bool {
	return g.GetState() == pb.State_STATE_APPROVED && time.Now().Before(g.GetSendAt().AsTime())
}

func (g *Grant) isSettled() bool {
	switch g.GetState() {
	case pb.State_STATE_PENDING, pb.State_STATE_SUPERSEDED:
		return false
	case pb.State_STATE_APPROVED, pb.State_STATE_CONSUMED:
		return !g.GetSend() || (g.Scheduled() && time.Until(g.GetSendAt().AsTime()) > maxWaitForSendAt)
	default:
		return true
	}
}
