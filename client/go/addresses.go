package sendlatch

import (
	"fmt"
	"net/mail"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	pb "sendlatch.example/client/gen/sendlatch/v1"
)

// net/mail reads RFC 5322. These patterns only turn what people type into that: they use semicolons and
// line breaks between addresses, and leave names unquoted.
const (
	quotedString = `"(?:[^"\\]|\\.)*"`
	bareAddress  = `(?i:mailto:)?([^\s"(),;<>\[\]\\]+)`
	// No longer name can be looked up, and encoding one can take quadratic time.
	maxDomain = 1000
)

var (
	firstItem    = regexp.MustCompile(`^(?:` + quotedString + `|\([^()]*\)|<[^<>]*>|[^,;\r\n"()<>])*`)
	nameFirst    = regexp.MustCompile(`^((?:` + quotedString + `|[^"<>])*)<\s*` + bareAddress + `\s*>$`)
	addressFirst = regexp.MustCompile(`^` + bareAddress + `(?:\s*\(([^()]*)\))?$`)
	quotedParts  = regexp.MustCompile(quotedString)
	escaper      = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	domains      = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.VerifyDNSLength(true))
)

func parseAddresses(typed []string) ([]*pb.Mailbox, error) {
	var mailboxes []*pb.Mailbox
	for _, text := range typed {
		for text != "" {
			end := len(firstItem.FindString(text))
			if end < len(text) && !strings.Contains(",;\r\n", text[end:end+1]) {
				return nil, fmt.Errorf("%.80q has an unmatched %c", text, text[end])
			}
			if item := strings.TrimSpace(text[:end]); item != "" {
				mailbox, err := parseAddress(item)
				if err != nil {
					return nil, err
				}
				mailboxes = append(mailboxes, mailbox)
			}
			text = text[min(end+1, len(text)):]
		}
	}
	return mailboxes, nil
}

func parseAddress(item string) (*pb.Mailbox, error) {
	name, address := "", item
	if match := nameFirst.FindStringSubmatch(item); match != nil {
		name, address = strings.TrimSpace(match[1]), match[2]
		if strings.Contains(quotedParts.ReplaceAllString(name, ""), "@") && !strings.EqualFold(strings.Trim(name, "'"), address) {
			return nil, fmt.Errorf("%.80q could be read as two addresses: put a comma between them, or the name in double quotes", item)
		}
	} else if match := addressFirst.FindStringSubmatch(item); match != nil {
		address, name = match[1], match[2]
	} else if strings.Contains(item, "@") {
		return nil, fmt.Errorf("cannot tell the address in %.80q: write Name <name@example.com>, with commas between addresses", item)
	}
	if name == "" || quotedParts.FindString(name) != name {
		name = `"` + escaper.Replace(name) + `"`
	}
	parsed, err := mail.ParseAddress(name + " <" + address + ">")
	if err != nil {
		return nil, fmt.Errorf("%.80q is not an email address: write name@example.com, and put a name that has a comma in quotes", item)
	}
	local, domain, _ := strings.Cut(parsed.Address, "@")
	ascii, err := asciiDomain(domain)
	if err != nil {
		return nil, fmt.Errorf("%.80q is not a valid domain: %w", domain, err)
	}
	return &pb.Mailbox{Name: strings.TrimSpace(parsed.Name), Address: local + "@" + ascii}, nil
}

func asciiDomain(domain string) (string, error) {
	switch characters := utf8.RuneCountInString(domain); {
	case characters == len(domain):
		return strings.ToLower(domain), nil
	case characters > maxDomain:
		return "", fmt.Errorf("it has over %d characters", maxDomain)
	default:
		return domains.ToASCII(domain)
	}
}
