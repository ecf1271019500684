package sendlatch

import (
	"errors"
	"fmt"

	pb "sendlatch.example/client/gen/sendlatch/v1"
)

// Draft is an email with its people as someone would type them: name@example.com or Name <name@example.com>,
// one or several to a string.
type Draft struct {
	Sender                    string
	To, Cc, Bcc, ReplyTo      []string
	Subject, Text, HTML, Task string
	Attachments               []*pb.Attachment
}

// Compose makes an action of a draft. Set any other field on the result.
func Compose(draft Draft) (*pb.EmailAction, error) {
	var failures error
	people := func(field string, typed ...string) []*pb.Mailbox {
		mailboxes, err := parseAddresses(typed)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("sendlatch: %s: %w", field, err))
		}
		return mailboxes
	}
	senders := people("sender", draft.Sender)
	action := &pb.EmailAction{
		To: people("to", draft.To...), Cc: people("cc", draft.Cc...), Bcc: people("bcc", draft.Bcc...),
		ReplyTo: people("reply_to", draft.ReplyTo...),
		Subject: draft.Subject, Text: draft.Text, Html: draft.HTML, Task: draft.Task, Attachments: draft.Attachments,
	}
	if failures != nil {
		return nil, failures
	}
	if len(senders) != 1 {
		return nil, fmt.Errorf("sendlatch: sender: an email has one sender, and this names %d", len(senders))
	}
	action.Sender = senders[0]
	return action, nil
}
