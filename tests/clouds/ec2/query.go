package ec2

import (
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"
)

// params are the parameters of a Query request, or those under one of its prefixes.
type params url.Values

func (p params) get(name string) string { return url.Values(p).Get(name) }

func (p params) number(name string) int {
	n, _ := strconv.Atoi(p.get(name))
	return n
}

func (p params) under(name string) params {
	sub := params{}
	for key, value := range p {
		if rest, ok := strings.CutPrefix(key, name+"."); ok {
			sub[rest] = value
		}
	}
	return sub
}

// values returns name.1, name.2 and so on.
func (p params) values(name string) (values []string) {
	for {
		value, ok := p[name+"."+strconv.Itoa(len(values)+1)]
		if !ok {
			return values
		}
		values = append(values, value[0])
	}
}

// members returns the structures under name.1, name.2 and so on.
func (p params) members(name string) (members []params) {
	for all := p.under(name); ; {
		member := all.under(strconv.Itoa(len(members) + 1))
		if len(member) == 0 {
			return members
		}
		members = append(members, member)
	}
}

type remembered struct {
	request string
	reply   document
}

// once makes a call idempotent: a repeated client token gets the first reply, whatever has happened since.
func (s *Server) once(r *request, do func() (document, *Error)) (document, *Error) {
	token := r.get("ClientToken")
	if len(token) > 64 || strings.ContainsFunc(token, func(c rune) bool { return c >= utf8.RuneSelf }) {
		return "", refuse("InvalidParameterValue", "A client token has at most 64 ASCII characters.")
	}
	key, request := scoped{r.Scope, r.action + " " + token}, url.Values(r.params).Encode()
	if first, ok := s.replies[key]; ok && first.request != request {
		return "", refuse("IdempotentParameterMismatch", "The client token %s was used with other parameters.", token)
	} else if ok {
		return first.reply, nil
	}
	reply, failure := do()
	if failure == nil && token != "" {
		s.replies[key] = remembered{request, reply}
	}
	return reply, failure
}
