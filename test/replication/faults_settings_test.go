package replication

import (
	"slices"
	"strconv"

	"github.com/millrace/millrace/test/internal/sim"
)

const firstPassword = "password0"

// disturb has a server miss a change, or fail in the middle of it.
func (r *trial) disturb() {
	r.AwaitVoters(r.group...)
	for _, m := range r.group {
		r.Await("the cluster's key", func() bool { return clusterKey(m) != "" })
	}
	if m := r.any(); r.coin() {
		m.Crash(r.loss())
	} else {
		r.Isolate(m, true)
	}
}

// configSet repeats the command, at any server and with any of the passwords, until it is confirmed.
func (r *trial) configSet(name, value string) {
	r.Await("CONFIG SET to succeed", func() bool {
		c, err := r.Dial(r.any().Address)
		if err != nil {
			return false
		}
		defer c.Close()
		ask(c, "AUTH "+r.passwords[len(r.passwords)-1])
		return ask(c, "CONFIG SET "+name+" "+value) == "OK"
	})
}

func (r *trial) rotatePassword() {
	next := "password" + strconv.Itoa(len(r.passwords))
	r.disturb()
	r.passwords = append(r.passwords, next)
	r.configSet("requirepass", next)
	r.SetPassword(next)
	if r.spare.Status().ClusterID == "" { // It needs the new password to be added.
		r.spare.Wipe()
	}
}

// changeSetting uses CONFIG SET or an edit. Either way the other servers' flags are stale from then on.
func (r *trial) changeSetting() {
	r.slowlogLength++
	value := strconv.Itoa(r.slowlogLength)
	if r.coin() {
		r.disturb()
		r.configSet("slowlog-max-len", value)
		return
	}
	r.AwaitVoters(r.group...)
	edited := r.any()
	restartWith(r.t, edited, "--slowlog-max-len", value)
	r.any().Crash(r.loss())
	r.Heal()
	r.Await("the edit to spread", func() bool {
		return !slices.ContainsFunc(r.group, func(m *sim.Machine) bool { return setting(m, "slowlog-max-len") != value })
	})
}

// checkSettings fails if any change has been undone, on any server.
func (r *trial) checkSettings() {
	last := len(r.passwords) - 1
	wantSetting(r.t, "slowlog-max-len", strconv.Itoa(r.slowlogLength), r.group...)
	wantSetting(r.t, "requirepass", r.passwords[last], r.group...)
	for _, m := range r.group {
		for _, revoked := range r.passwords[:last] {
			_, err := m.Do("AUTH", revoked)
			wantError(r.t, err, "WRONGPASS")
		}
	}
}
