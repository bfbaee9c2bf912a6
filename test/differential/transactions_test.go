package differential

// The runner itself sends EXEC soon after a MULTI, and compares each result by its command's rule.
func transactionFamily() family {
	return family{
		name: "transactions",
		commands: []command{
			{weight: 8, syntax: "MULTI"},
			{weight: 8, syntax: "WATCH {<stream> | <key>}"},
			{weight: 1, syntax: "UNWATCH"},
			{weight: 1, syntax: "DISCARD"},
			{weight: 1, syntax: "EXEC"},
			{weight: 4, syntax: "SET <string> <value>"},
			{weight: 2, syntax: "GET <string>"},
			{weight: 2, syntax: "DEL <key>"},
		},
		rules: map[string]rule{"EXEC": {stamps: true}},
	}
}
