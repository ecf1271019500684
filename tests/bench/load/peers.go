package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"

	kv "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// vault wraps a payload for each call, and times its unwrapping.
func vault(count int) func(int) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 128}}
	type answer struct {
		WrapInfo struct{ Token string } `json:"wrap_info"`
		Data     struct{ Email string }
	}
	post := func(verb, token string, payload []byte) (got answer) {
		call := must(http.NewRequest("POST", "http://"+*target+"/v1/sys/wrapping/"+verb, bytes.NewReader(payload)))
		call.Header.Set("X-Vault-Token", token)
		if verb == "wrap" {
			call.Header.Set("X-Vault-Wrap-TTL", "15m")
		}
		response := must(client.Do(call))
		defer response.Body.Close()
		must(0, json.Unmarshal(must(io.ReadAll(response.Body)), &got))
		return got
	}
	wrapped, payload := make([]string, count), must(json.Marshal(map[string]string{"email": body}))
	spread(64, count, func(i int) { wrapped[i] = post("wrap", *tokens, payload).WrapInfo.Token })
	return func(i int) {
		got := post("unwrap", wrapped[i], nil)
		check(got.Data.Email == body, got)
	}
}

// etcd puts a digest for each item, and times a Txn that swaps it for "used" and puts an audit key.
func etcd(count int) func(int) {
	client, run, digest := kv.NewKVClient(plain()), rand.Text(), bytes.Repeat([]byte("d"), 64)
	key := func(kind string, i int) []byte { return must(json.Marshal([]any{run, kind, i})) }
	put := func(key, value []byte) *kv.RequestOp {
		return &kv.RequestOp{Request: &kv.RequestOp_RequestPut{RequestPut: &kv.PutRequest{Key: key, Value: value}}}
	}
	claim := func(i int) *kv.TxnRequest {
		return &kv.TxnRequest{
			Compare: []*kv.Compare{{Key: key("grant", i), Target: kv.Compare_VALUE, TargetUnion: &kv.Compare_Value{Value: digest}}},
			Success: []*kv.RequestOp{put(key("grant", i), []byte("used")), put(key("audit", i), digest)},
		}
	}
	spread(8, (count**each+99)/100, func(lot int) {
		puts := &kv.TxnRequest{}
		for i := range 100 {
			puts.Success = append(puts.Success, put(key("grant", lot*100+i), digest))
		}
		must(client.Txn(ctx, puts))
	})
	if *each == 1 {
		return func(i int) { check(must(client.Txn(ctx, claim(i))).Succeeded, "a failed compare") }
	}
	return func(call int) {
		nested := &kv.TxnRequest{}
		for i := range *each {
			nested.Success = append(nested.Success, &kv.RequestOp{Request: &kv.RequestOp_RequestTxn{RequestTxn: claim(call**each + i)}})
		}
		responses := must(client.Txn(ctx, nested)).Responses
		for i := range *each {
			check(responses[i].GetResponseTxn().Succeeded, "a failed compare")
		}
	}
}
