package console

import (
	"net/http"
	"slices"

	"github.com/amends/amends/admin"
)

// Declared reports whether a consumer is declared, and so can be paused.
func (o overview) Declared(c admin.ConsumerStatus) bool {
	return !slices.ContainsFunc(o.Findings, func(f admin.Finding) bool { return f.Kind == "undeclared" && f.Consumer == c.Name })
}

var consumerConfirmations = map[string]confirmation{
	"pause": {
		Question: "Pause this consumer?", Button: "Pause",
		Consequence: "Its messages wait in the outbox until it is resumed. Those that are in flight may still get their verdicts.",
	},
	"resume": {Question: "Resume this consumer?", Button: "Resume", Consequence: "The messages that wait for it are sent."},
}

func readConsumerChange(r *http.Request) (verb, name string, by admin.Signature, err error) {
	f := fieldsOf(r, "verb", "name", "reason")
	verb, name, by = f.choice("verb", "pause", "resume"), f.exact("name"), f.signature(r)
	if name == "" {
		f.refuse("Give the consumer's name.")
	}
	return verb, name, by, f.err
}

func (c *Console) confirmConsumer(w http.ResponseWriter, r *http.Request) error {
	verb, name, _, err := readConsumerChange(r)
	if err != nil {
		return err
	}
	ask := consumerConfirmations[verb]
	ask.Facts = [][2]string{{"Consumer", name}}
	ask.Action, ask.Back = link(r.URL.Path, "verb", verb, "name", name), "/"
	return render(w, r, http.StatusOK, page{"confirm", ask.Question, "overview"}, ask)
}

func (c *Console) changeConsumer(w http.ResponseWriter, r *http.Request) error {
	verb, name, by, err := readConsumerChange(r)
	if err != nil {
		return err
	}
	change, done, already := c.client.Pause, "Paused ", " is paused already."
	if verb == "resume" {
		change, done, already = c.client.Resume, "Resumed ", " is not paused."
	}
	consumer, err := change(r.Context(), name, by)
	if err != nil {
		return err
	}
	n := notice{"good", done + name + "."}
	if consumer.Unchanged {
		n = notice{"warn", "Nothing was changed: " + name + already}
	}
	conclude(w, r, n, "/")
	return nil
}
