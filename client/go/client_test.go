package sendlatch

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "sendlatch.example/client/gen/sendlatch/v1"
)

type vector struct {
	Name, Canonical, Wire, Fingerprint string
	Action                             json.RawMessage
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func vectors(t *testing.T) (all struct{ Vectors, Spellings, Refused []vector }) {
	text, err := os.ReadFile("../../proto/vectors.json")
	check(t, err)
	check(t, json.Unmarshal(text, &all))
	if len(all.Vectors) == 0 || len(all.Spellings) == 0 || len(all.Refused) == 0 {
		t.Fatal("vectors are missing")
	}
	return all
}

func (v vector) claim() *pb.Claim {
	wire, _ := hex.DecodeString(v.Wire)
	return &pb.Claim{Canonical: wire, Fingerprint: v.Fingerprint}
}

func TestEveryVectorIsReproduced(t *testing.T) {
	for _, v := range vectors(t).Vectors {
		action := &pb.EmailAction{}
		check(t, protojson.Unmarshal(v.Action, action))
		canonical, err := Encode(action)
		check(t, err)
		if fingerprint, _ := Fingerprint(action); hex.EncodeToString(canonical) != v.Canonical || fingerprint != v.Fingerprint {
			t.Errorf("%s: got %x, %s", v.Name, canonical, fingerprint)
		}
	}
	for _, v := range vectors(t).Spellings {
		_, err := fromClaim(nil, v.claim(), time.Now())
		check(t, err)
	}
}

func TestAClaimWithAFieldFromTheFutureIsRefused(t *testing.T) {
	for _, v := range vectors(t).Refused {
		if _, err := fromClaim(nil, v.claim(), time.Now()); !errors.Is(err, ErrUnknownField) {
			t.Errorf("%s: got %v", v.Name, err)
		}
	}
}

func TestAHandMadeDispatchableSendsNothing(t *testing.T) {
	if _, err := new(Dispatchable).Send(context.Background(), nil); err == nil {
		t.Error("it was sent")
	}
}

// The Python suite starts the sidecar, approves the vector "a plain email", and names its grant.
func TestAgainstASidecar(t *testing.T) {
	grantID := os.Getenv("SENDLATCH_TEST_GRANT")
	if grantID == "" {
		t.Skip("needs a sidecar; run `make test-all`")
	}
	ctx := context.Background()
	client, err := Dial(Config{})
	check(t, err)
	action := &pb.EmailAction{}
	check(t, proto.Unmarshal(vectors(t).Refused[0].claim().Canonical, action))
	var denied *Denied
	if _, err := client.Consume(ctx, grantID, action); !errors.As(err, &denied) || denied.GetReason() != pb.DenialReason_DENIAL_REASON_SCHEMA {
		t.Fatalf("a field from the future gave %v", err)
	}

	dispatchable, err := client.ConsumeFingerprint(ctx, grantID, vectors(t).Spellings[0].Fingerprint)
	check(t, err)
	copied, sends := *dispatchable, 0
	deliver := func(Email) (pb.Outcome, string) { sends++; return pb.Outcome_OUTCOME_ACCEPTED, "" }
	_, err = dispatchable.Send(ctx, deliver)
	check(t, err)
	if _, err := copied.Send(ctx, deliver); err == nil || sends != 1 {
		t.Errorf("it was sent %d times", sends)
	}
}

// The Python suite names the process of a sidecar that may be frozen.
func TestAWatchFailsOnADeadConnection(t *testing.T) {
	pid, err := strconv.Atoi(os.Getenv("SENDLATCH_TEST_PID"))
	if err != nil {
		t.Skip("needs a sidecar; run `make test-all`")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 80*time.Second)
	defer cancel()
	client, err := Dial(Config{})
	check(t, err)
	watch, err := client.Gate.Watch(ctx, &pb.WatchRequest{})
	check(t, err)
	_, err = watch.Recv()
	check(t, err)
	check(t, syscall.Kill(pid, syscall.SIGSTOP))
	if _, err := watch.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("got %v", err)
	}
}
