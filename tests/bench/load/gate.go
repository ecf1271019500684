package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	sendlatch "sendlatch.example/client"
	pb "sendlatch.example/client/gen/sendlatch/v1"
)

var ctx = context.Background()

func plain() *grpc.ClientConn {
	return must(grpc.NewClient(*target, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
}

func echo(int) func(int) {
	connection := plain()
	return func(int) { must(0, connection.Invoke(ctx, "/bench.Echo/Echo", &emptypb.Empty{}, &emptypb.Empty{})) }
}

func clients() (agent, adapter, reviewer *sendlatch.Client) {
	dial := func(role int) *sendlatch.Client {
		return must(sendlatch.Dial(sendlatch.Config{Target: *target, Token: strings.Split(*tokens, ",")[role]}))
	}
	return dial(0), dial(1), dial(2)
}

func newEmail() *pb.EmailAction {
	id := strings.ToLower(rand.Text())
	return &pb.EmailAction{
		Tenant: "default", Actor: "agent", Task: "bench", Subject: "Report " + id, Text: body,
		Sender: &pb.Mailbox{Name: "Bot", Address: "bot@acme.example"},
		To:     []*pb.Mailbox{{Address: fmt.Sprintf("%.10s@customer.example", id)}},
	}
}

func consume(count int) func(int) {
	_, adapter, reviewer := clients()
	total := count * *each
	requests, fingerprints := make([]*pb.ConsumeRequest, total), make([]string, total)
	spread(2, (total+199)/200, func(lot int) {
		batch := &pb.BatchRequest{}
		for i := lot * 200; i < min(total, lot*200+200); i++ {
			action := newEmail()
			requests[i] = &pb.ConsumeRequest{Candidate: &pb.ConsumeRequest_Action{Action: action}, AttemptId: rand.Text()}
			whole := &pb.ApproveRequest{Form: &pb.ApproveRequest_Whole{Whole: &pb.RequestRequest{Action: action}}}
			batch.Items = append(batch.Items, &pb.BatchRequest_Item{Call: &pb.BatchRequest_Item_Approve{Approve: whole}})
		}
		for i, item := range must(reviewer.Gate.Batch(ctx, batch)).GetItems() {
			grant := item.GetApprove().GetGrant()
			check(grant.GetState() == pb.State_STATE_APPROVED, item)
			requests[lot*200+i].GrantId, fingerprints[lot*200+i] = grant.GetId(), grant.GetFingerprint()
		}
	})
	claimed := func(i int, response *pb.ConsumeResponse) {
		claim := response.GetClaim()
		check(claim.GetFingerprint() == fingerprints[i] && len(claim.GetCanonical()) > len(body), response)
	}
	if *each == 1 {
		return func(i int) { claimed(i, must(adapter.Gate.Consume(ctx, requests[i]))) }
	}
	return func(call int) {
		batch := &pb.BatchRequest{}
		for _, one := range requests[call**each : (call+1)**each] {
			batch.Items = append(batch.Items, &pb.BatchRequest_Item{Call: &pb.BatchRequest_Item_Consume{Consume: one}})
		}
		items := must(adapter.Gate.Batch(ctx, batch)).GetItems()
		for i := range *each {
			claimed(call**each+i, items[i].GetConsume())
		}
	}
}

func ask(agent *sendlatch.Client, action *pb.EmailAction) *pb.Grant {
	response := must(agent.Gate.Request(ctx, &pb.RequestRequest{Action: action, Key: rand.Text()}))
	check(response.GetGrant().GetState() == pb.State_STATE_PENDING && !response.GetDuplicate(), response)
	return response.GetGrant()
}

func request(int) func(int) {
	agent, _, _ := clients()
	return func(int) { ask(agent, newEmail()) }
}

// send is Request and Approve of an email that the sidecar's mailer is to send.
func send(int) func(int) {
	agent, _, reviewer := clients()
	return func(int) {
		grant := must(agent.Gate.Request(ctx, &pb.RequestRequest{Action: newEmail(), Send: true})).GetGrant()
		shown := &pb.ApproveRequest_Shown{GrantId: grant.GetId(), Fingerprint: grant.GetFingerprint()}
		grant = must(reviewer.Gate.Approve(ctx, &pb.ApproveRequest{Form: &pb.ApproveRequest_Shown_{Shown: shown}})).GetGrant()
		check(grant.GetState() == pb.State_STATE_APPROVED, grant)
	}
}

// life is Request, Approve, Consume with rendering, and Report, through the wrapper.
func life(int) func(int) {
	agent, adapter, reviewer := clients()
	return func(int) {
		action := newEmail()
		grant := ask(agent, action)
		shown := &pb.ApproveRequest_Shown{GrantId: grant.GetId(), Fingerprint: grant.GetFingerprint()}
		must(reviewer.Gate.Approve(ctx, &pb.ApproveRequest{Form: &pb.ApproveRequest_Shown_{Shown: shown}}))
		accept := func(sendlatch.Email) (pb.Outcome, string) { return pb.Outcome_OUTCOME_ACCEPTED, "250 OK" }
		grant = must(must(adapter.Consume(ctx, grant.GetId(), action)).Send(ctx, accept))
		check(grant.GetState() == pb.State_STATE_SENT, grant)
	}
}
