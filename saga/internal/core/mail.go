package core

import "slices"

// read consumes a piece of mail. A verdict's command is then no longer outstanding.
func (c *change) read(m Mail) {
	c.drop(m)
	if m.verdict() {
		c.Commands = slices.DeleteFunc(c.Commands, func(command Command) bool { return command.ID == m.Message })
	}
}

func (c *change) drop(m Mail) {
	c.Mail = slices.DeleteFunc(c.Mail, func(other Mail) bool { return other.ID == m.ID })
	c.Read = append(c.Read, m.ID)
}

// take reads the mail of these kinds, and returns it.
func (c *change) take(kinds ...TriggerKind) []Mail {
	taken := c.pick(func(m *Mail) bool { return slices.Contains(kinds, m.Kind) })
	for _, m := range taken {
		c.read(m)
	}
	return taken
}

// pick returns a copy of some of the mail, which stays valid as mail is read.
func (c *change) pick(is func(*Mail) bool) []Mail {
	return slices.DeleteFunc(slices.Clone(c.Mail), func(m Mail) bool { return !is(&m) })
}

// ignore moves mail that can never be used into the history.
func (c *change) ignore(m Mail, why string) {
	c.drop(m)
	c.note(Entry{Subject: m.String(), What: WasIgnored, Detail: why, Message: m.Message})
}

// discardRoutineMail records dead commands in the history, and drops duplicate verdicts.
// Neither needs a decision.
func (c *change) discardRoutineMail() {
	for _, m := range c.take(OnDead) {
		c.note(Entry{Subject: m.Name, What: WasFailed, Detail: m.Reason + " (it went dead, and is revoked)", Message: m.Message, Undo: c.Compensating})
	}
	// From here on, each verdict is the only one of an outstanding command.
	verdicts := c.pick((*Mail).verdict)
	for i, m := range verdicts {
		if c.command(m.Message) == nil || slices.ContainsFunc(verdicts[:i], func(first Mail) bool { return first.Message == m.Message }) {
			c.ignore(m, "its verdict is known already")
		}
	}
}
