package config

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
