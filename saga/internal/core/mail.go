package core

import (
	"slices"

	"github.com/google/uuid"
)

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

// discardRoutineMail records dead commands and revokes, and drops duplicate verdicts.
// None of them needs a decision.
func (c *change) discardRoutineMail() {
	for _, m := range c.take(OnDead) {
		subject := m.Name
		if t := find(c.Tasks, func(t *Task) bool { return t.Branch != "" && t.Message == m.Message }); t != nil {
			subject = t.Name
		}
		c.note(Entry{Subject: subject, What: WasFailed, Detail: m.Reason + " (it went dead, and is revoked)", Message: m.Message, Undo: c.Compensating})
		if command := c.command(m.Message); command != nil {
			command.Error = m.Reason
		}
	}
	for _, m := range c.take(OnRevokeDead) {
		if command := c.command(m.Message); command != nil {
			command.RevokeError = "its revoke went dead, so its outcome is unknown: " + m.Reason
			c.note(Entry{Subject: command.revokeTask(), What: WasStuck, Detail: command.RevokeError, Message: m.Message})
		}
	}
	c.checkVerdicts()
}

// checkVerdicts leaves each verdict as the only one of an outstanding command. The rejection of
// a dead command gets the consumer's error as its reason.
func (c *change) checkVerdicts() {
	if !slices.ContainsFunc(c.Mail, func(m Mail) bool { return m.verdict() }) {
		return
	}
	unanswered := make(map[uuid.UUID]*Command, len(c.Commands))
	for i := range c.Commands {
		unanswered[c.Commands[i].ID] = &c.Commands[i]
	}
	var duplicates []Mail
	for i := range c.Mail {
		m := &c.Mail[i]
		switch command := unanswered[m.Message]; {
		case !m.verdict():
		case command == nil:
			duplicates = append(duplicates, *m)
		default:
			delete(unanswered, m.Message)
			command.RevokeError = ""
			if m.Revoked && command.Error != "" {
				m.Reason = "it went dead: " + command.Error
			}
		}
	}
	for _, m := range duplicates {
		c.ignore(m, "its verdict is known already")
	}
}
