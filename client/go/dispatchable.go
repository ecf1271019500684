package sendlatch

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	pb "sendlatch.example/client/gen/sendlatch/v1"
)

// Dispatchable is an approved email and the right to send it once. Only Consume makes one.
type Dispatchable struct {
	gate  pb.GateServiceClient
	claim *pb.Claim
	since time.Time
	spent *atomic.Bool // A pointer, so that copies of the struct share it.
}

// Email is what a delivery is given.
type Email struct {
	*pb.Rendered
	IdempotencyKey string
	// LeaseIsShort must be asked just before the point of no return. If it is true, stop.
	LeaseIsShort func() bool
}

// Deliver makes one try. It answers REFUSED, NOT_SENT or PAUSED only when nobody can have got the email.
type Deliver func(Email) (outcome pb.Outcome, detail string)

func fromClaim(gate pb.GateServiceClient, claim *pb.Claim, since time.Time) (*Dispatchable, error) {
	action := &pb.EmailAction{}
	if err := proto.Unmarshal(claim.GetCanonical(), action); err != nil {
		return nil, err
	}
	if err := verify(action, claim.GetFingerprint()); err != nil {
		return nil, err
	}
	return &Dispatchable{gate: gate, claim: claim, since: since, spent: new(atomic.Bool)}, nil
}

func verify(action *pb.EmailAction, expected string) error {
	fingerprint, err := Fingerprint(action)
	if err == nil && fingerprint != expected {
		return errors.New("sendlatch: the email does not match its fingerprint, so it must not be sent")
	}
	return err
}

// Action gives a fresh copy of the email. Changing it changes nothing that is sent.
func (d *Dispatchable) Action() *pb.EmailAction {
	action := &pb.EmailAction{}
	_ = proto.Unmarshal(d.claim.GetCanonical(), action) // These bytes were parsed when it was made.
	return action
}

// Send calls deliver, at most once ever, and reports its outcome.
func (d *Dispatchable) Send(ctx context.Context, deliver Deliver) (*pb.Grant, error) {
	if d.spent == nil || d.spent.Swap(true) {
		return nil, errors.New("sendlatch: this has been sent already, or did not come from Consume")
	}
	outcome, detail := pb.Outcome_OUTCOME_NOT_SENT, "The lease was about to end, so the email was held back."
	if !d.leaseIsShort() {
		outcome, detail = deliver(Email{d.claim.GetRendered(), d.claim.GetIdempotencyKey(), d.leaseIsShort})
	}
	// The outcome must be reported even if the caller has stopped waiting, and is worth trying for the whole lease.
	ctx = context.WithValue(context.WithoutCancel(ctx), retryUntil{}, d.since.Add(d.claim.GetLease().AsDuration()))
	response, err := d.gate.Report(ctx, &pb.ReportRequest{
		GrantId: d.claim.GetGrantId(), Token: d.claim.GetToken(), Outcome: outcome, Detail: strings.ToValidUTF8(detail, "?"),
	})
	return response.GetGrant(), err
}

func (d *Dispatchable) leaseIsShort() bool {
	// The monotonic clock stops while a machine sleeps, so the wall clock is read too.
	lease, elapsed := d.claim.GetLease().AsDuration(), max(time.Since(d.since), time.Since(d.since.Round(0)))
	return lease-elapsed < min(30*time.Second, lease/4)
}
