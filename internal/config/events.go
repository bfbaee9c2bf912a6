package config

import (
	"errors"
	"strings"
)

// eventLetters has the letter of each bit of Events, lowest first.
const eventLetters = "g$lshzxetdanocKEm"

// Events is a set of the letters of notify-keyspace-events.
type Events uint32

// The classes of event, and the two kinds of channel that carry them.
const (
	EventGeneric     Events = 1 << iota // g
	EventString                         // $
	EventList                           // l
	EventSet                            // s
	EventHash                           // h
	EventZSet                           // z
	EventExpired                        // x
	EventEvicted                        // e
	EventStream                         // t
	EventModule                         // d
	EventArray                          // a
	EventNew                            // n
	EventOverwritten                    // o
	EventTypeChanged                    // c
	EventKeyspace                       // K: publish on __keyspace@<db>__:<key>
	EventKeyevent                       // E: publish on __keyevent@<db>__:<event>
	EventKeyMiss                        // m

	// EventAll is what the letter A stands for.
	EventAll = EventNew - 1
)

// Publishes reports whether events of the class go out on some channel.
func (e Events) Publishes(class Events) bool {
	return e&class != 0 && e&(EventKeyspace|EventKeyevent) != 0
}

// String returns the letters in Redis's order. Like Redis, it leaves out n, o and
// c after an A, although A does not include them.
func (e Events) String() string {
	var text []byte
	if e&EventAll == EventAll {
		text = append(text, 'A')
		e &^= EventAll | EventNew | EventOverwritten | EventTypeChanged
	}
	for bit := range len(eventLetters) {
		if e&(1<<bit) != 0 {
			text = append(text, eventLetters[bit])
		}
	}
	return string(text)
}

func parseEvents(text string) (Events, error) {
	var events Events
	for _, letter := range text {
		switch bit := strings.IndexRune(eventLetters, letter); {
		case bit >= 0:
			events |= 1 << bit
		case letter == 'A':
			events |= EventAll
		case strings.ContainsRune("STIV", letter):
			return 0, errors.New("the subkey channels (S, T, I and V) are not supported")
		default:
			return 0, errors.New("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.")
		}
	}
	return events, nil
}
