package sendlatch

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "sendlatch.example/client/gen/sendlatch/v1"
)

// ErrUnknownField means that an action has a field from a newer release, so this program would see
// only part of the email.
var ErrUnknownField = errors.New("sendlatch: the action has a field that this release does not know")

// Encode gives the canonical encoding of an action, as action.proto defines it.
func Encode(action *pb.EmailAction) ([]byte, error) {
	return encode(action.ProtoReflect())
}

// Fingerprint gives the lowercase hex SHA-256 that an approval is tied to.
func Fingerprint(action *pb.EmailAction) (string, error) {
	canonical, err := Encode(action)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	hash.Write([]byte("sendlatch.v1.EmailAction\x00"))
	hash.Write(canonical)
	return hex.EncodeToString(hash.Sum(nil)), nil
}

func encode(message protoreflect.Message) (out []byte, err error) {
	if len(message.GetUnknown()) > 0 {
		return nil, ErrUnknownField
	}
	var fields []protoreflect.FieldDescriptor
	for field := range message.Range {
		fields = append(fields, field)
	}
	slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return int(a.Number() - b.Number()) })
	for _, field := range fields {
		values := []protoreflect.Value{message.Get(field)}
		if field.IsList() {
			list := values[0].List()
			values = make([]protoreflect.Value, list.Len())
			for i := range values {
				values[i] = list.Get(i)
			}
		}
		for _, value := range values {
			if out, err = appendField(out, field, value); err != nil {
				return nil, err
			}
		}
	}
	return out, nil
}

func appendField(out []byte, field protoreflect.FieldDescriptor, value protoreflect.Value) (_ []byte, err error) {
	var body []byte
	switch field.Kind() {
	case protoreflect.BoolKind:
		out = protowire.AppendTag(out, field.Number(), protowire.VarintType)
		return protowire.AppendVarint(out, protowire.EncodeBool(value.Bool())), nil
	case protoreflect.StringKind:
		if body = []byte(value.String()); !utf8.Valid(body) {
			return nil, fmt.Errorf("sendlatch: %s is not valid UTF-8", field.Name())
		}
	case protoreflect.BytesKind:
		body = value.Bytes()
	case protoreflect.MessageKind:
		if body, err = encode(value.Message()); err != nil {
			return nil, err
		}
	default:
		return nil, fmt.Errorf("sendlatch: %s has a type with no canonical encoding", field.FullName())
	}
	if len(body) == 0 && !field.IsList() {
		return out, nil
	}
	return protowire.AppendBytes(protowire.AppendTag(out, field.Number(), protowire.BytesType), body), nil
}
