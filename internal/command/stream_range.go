package command

// minPageSize is the COUNT from which XRANGE is taken for paging, and reads ahead.
const minPageSize = 16

func xlen(c *Call) error {
	s, err := c.DB.Stream(c.Args[1])
	if s.Exists() {
		c.Out.Int(s.Len())
	} else {
		c.Out.Int(0)
	}
	return err
}

func xrange(c *Call) error { return readInterval(c, c.Args[2], c.Args[3], false) }

func xrevrange(c *Call) error { return readInterval(c, c.Args[3], c.Args[2], true) }

func readInterval(c *Call, start, end []byte, reverse bool) error {
	r, err := parseInterval(start, end)
	if err != nil {
		return err
	}
	r.Reverse = reverse
	for args := c.Args[4:]; len(args) > 0; args = args[2:] {
		if len(args) < 2 || !is(args[0], "count") {
			return errSyntax
		}
		count, err := parseInt(args[1])
		if err != nil {
			return err
		}
		r.Limit = int(max(count, 0))
	}
	s, err := c.DB.Stream(c.Args[1])
	switch {
	case !s.Exists():
		c.Out.Array(0)
		return err
	case r.Limit == 0:
		c.Out.NullArray()
		return nil
	}
	plan := c.newPlan()
	inline := c.planRange(plan, s, r, r.Limit >= minPageSize)
	if err := c.prefetch(plan); err != nil {
		return err
	}
	c.writeRange(s, r, inline)
	return nil
}
