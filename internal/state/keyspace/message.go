package keyspace

// A Message is what a client has published. It is logged for the subscribers of replicas,
// who then hear it in order with the writes, and it changes nothing.
type Message struct {
	Channel, Payload []byte
	Sharded          bool
}

// Publish logs a message. That takes Format2.
func (k *Keyspace) Publish(m Message) {
	k.record(opPublish).Bool(m.Sharded).Bytes(m.Channel).Bytes(m.Payload)
}
