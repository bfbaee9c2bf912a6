package differential

// accessFamily never signs in: DRYRUN shows what its users may do.
func accessFamily() family {
	return family{
		name: "access",
		commands: []command{
			{weight: 8, syntax: "ACL SETUSER <user> {<rule>}"},
			{weight: 3, syntax: "ACL GETUSER <user>"},
			{weight: 1, syntax: "ACL DELUSER <user>"},
			{weight: 1, syntax: "ACL (LIST | USERS | WHOAMI)"},
			{weight: 4, syntax: "ACL DRYRUN <user> (GET | LPOP | EXISTS | SUBSCRIBE | PSUBSCRIBE | SELECT) <guarded>"},
			{weight: 4, syntax: "ACL DRYRUN <user> (SET | RENAME | PUBLISH | MGET) <guarded> <guarded>"},
			{weight: 1, syntax: "(PUBLISH | SPUBLISH) <guarded> <value>"},
			{weight: 1, syntax: "PUBSUB (NUMPAT | NUMSUB {<guarded>} | SHARDCHANNELS [<guarded>])"},
		},
		words: map[string]word{
			"user":    oneOf("ann", "bob"),
			"guarded": oneOf("a1", "b1", "a*", "0"),
			"rule": oneOf("on", "off", ">pw", "<pw", "nopass", "reset", "~a*", "%R~b*", "%W~b*", "allkeys", "resetkeys",
				"&a*", "allchannels", "resetchannels", "+@all", "-@all", "+@read", "-@write", "+@pubsub", "+get", "-get",
				"+select|0", "+config|get", "-config", "(+set ~b1)", "(+@all &b1)", "clearselectors"),
		},
		rules: map[string]rule{
			// A mutation must not lock the test out.
			"ACL SETUSER": {veto: func(_ *gen, args []string) bool { return arg(args, 2) == "default" }},
		},
	}
}
