package acl

import (
	"errors"
	"fmt"
	"strings"
)

// ParseFile reads the text of an ACL file. Its errors name the file and the line.
func (p Parser) ParseFile(path, text string) ([]*User, error) {
	var users []*User
	seen := map[string]bool{}
	for i, line := range strings.Split(text, "\n") {
		fields := words(line)
		if len(fields) == 0 || fields[0][0] == '#' {
			continue
		}
		u, err := p.parseLine(fields)
		if err == nil && seen[u.Name] {
			err = fmt.Errorf("user %q is defined twice", u.Name)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
		users, seen[u.Name] = append(users, u), true
	}
	return users, nil
}

func (p Parser) parseLine(fields []string) (*User, error) {
	if fields[0] != "user" || len(fields) < 2 {
		return nil, errors.New("a line must have the form: user NAME [RULE ...]")
	}
	return p.New(fields[1], fields[2:]...)
}

// FormatFile returns the text of an ACL file. It fails for a user that would not
// read back the same, such as one with a selector whose pattern ends in ")".
func (p Parser) FormatFile(users []*User) (string, error) {
	var text strings.Builder
	for _, u := range users {
		line := u.String()
		if back, err := p.parseLine(words(line)); err != nil || back.Name != u.Name || len(back.Selectors) != len(u.Selectors) {
			return "", fmt.Errorf("the name or rules of user %q cannot be written in an ACL file", u.Name)
		}
		text.WriteString(line + "\n")
	}
	return text.String(), nil
}
