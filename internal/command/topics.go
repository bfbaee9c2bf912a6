package command

import (
	"maps"
	"slices"
)

// A topicKind is one of the separate spaces of names that a session can follow.
type topicKind uint8

const (
	channelTopic topicKind = iota
	patternTopic
	shardTopic
	prefixTopic // of keys, for CLIENT TRACKING BCAST
	topicKinds
)

// A topic is a name and the sessions that follow it, of which there is at least one.
type topic struct {
	name      string
	followers []*Session
	place     int // in topics.all
}

// topics are those of one kind.
type topics struct {
	byName map[string]*topic
	all    []*topic
}

// following maps the names that a session follows to its place among their followers.
type following [topicKinds]map[string]int

func (s *Session) follow(kind topicKind, name string) {
	if _, already := s.following[kind][name]; already {
		return
	}
	set := &s.topics[kind]
	if set.byName == nil {
		set.byName = map[string]*topic{}
	}
	if s.following[kind] == nil {
		s.following[kind] = map[string]int{}
	}
	t := set.byName[name]
	if t == nil {
		t = &topic{name: name, place: len(set.all)}
		set.byName[name], set.all = t, append(set.all, t)
	}
	s.following[kind][t.name], t.followers = len(t.followers), append(t.followers, s)
}

func (s *Session) unfollow(kind topicKind, name string) {
	place, found := s.following[kind][name]
	if !found {
		return
	}
	set := &s.topics[kind]
	t := set.byName[name]
	moveLast(&t.followers, place).following[kind][t.name] = place
	delete(s.following[kind], name)
	if len(t.followers) == 0 {
		moveLast(&set.all, t.place).place = t.place
		delete(set.byName, name)
	}
}

// moveLast removes the element at place by moving the last one there, and
// returns the one that it moved.
func moveLast[T any](list *[]*T, place int) *T {
	n := len(*list) - 1
	last := (*list)[n]
	(*list)[place] = last
	*list = slices.Delete(*list, n, n+1)
	return last
}

func (s *Session) unfollowAll(kind topicKind) {
	for name := range s.following[kind] {
		s.unfollow(kind, name)
	}
	s.following[kind] = nil
}

// followed returns the names that the session follows, in order.
func (s *Session) followed(kind topicKind) []string {
	return slices.Sorted(maps.Keys(s.following[kind]))
}
