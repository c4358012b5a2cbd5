package harness

import (
	"strconv"
	"testing"

	"github.com/alecthomas/kong"
)

// CommandLines describes a program's kong grammar as a release records it: one
// line for each command, argument and flag.
func CommandLines(t *testing.T, program string, grammar any) (lines []string) {
	parser, err := kong.New(grammar, kong.Name(program))
	Must(t, err)
	for _, command := range parser.Model.Leaves(false) {
		name := command.Name
		for parent := command.Parent; parent != nil; parent = parent.Parent {
			name = parent.Name + " " + name
		}
		for _, part := range append(commandArguments(command), commandFlags(command)...) {
			lines = append(lines, name+" "+part)
		}
		lines = append(lines, name)
	}
	return lines
}

// commandArguments lists a command's arguments by position, and what it cannot do without.
func commandArguments(command *kong.Node) (parts []string) {
	needs := "needs:"
	for i, argument := range command.Positional {
		parts = append(parts, "$"+strconv.Itoa(i+1)+" <"+argument.Name+">")
		if argument.Required {
			needs += " <" + argument.Name + ">"
		}
	}
	for _, flag := range command.Flags {
		if flag.Required {
			needs += " --" + flag.Name
		}
	}
	if needs == "needs:" {
		needs += " nothing"
	}
	return append(parts, needs)
}

func commandFlags(command *kong.Node) (parts []string) {
	for _, group := range command.AllFlags(false) {
		for _, flag := range group {
			switch {
			case flag.Name == "help":
			case flag.IsBool():
				parts = append(parts, "--"+flag.Name)
			default:
				parts = append(parts, "--"+flag.Name+"="+flag.Default)
			}
			if flag.Short != 0 && flag.Name != "help" {
				parts = append(parts, "-"+string(flag.Short)+" is --"+flag.Name)
			}
		}
	}
	return parts
}
