package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cdc/pipeline/spec"
)

// operands holds a command's arguments to its usage line, such as "backfill FILE TABLE..." or "dev [FILE]".
func operands(cmd *cobra.Command, args []string) error {
	use, _, _ := strings.Cut(cmd.Use, " [--")
	names := strings.Fields(use)[1:]
	switch {
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return usagef("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
	case len(args) > len(names) && !strings.HasSuffix(use, "..."):
		return usagef("%q is one argument too many", args[len(names)])
	}
	return nil
}

// asGroup makes a command that only holds others print its help, and refuse a word that names none of them.
func asGroup(cmd *cobra.Command) {
	cmd.Args = noSubcommand
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
}

func noSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, sub := range cmd.Commands() {
		if !sub.Hidden {
			names = append(names, sub.Name())
		}
	}
	return usagef("%s has no command %q%s", cmd.CommandPath(), args[0], didYouMean("", args[0], names))
}

// helpTopic refuses the arguments of cdc help unless they name a command.
func helpTopic(cmd *cobra.Command, args []string) error {
	topic, rest, _ := cmd.Root().Find(args) // its error is about the same words
	return noSubcommand(topic, rest)
}

// explainFlag names the flag that an unknown one is likely a slip for.
func explainFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	return fmt.Errorf("%w%s", err, didYouMean("--", unknown.GetSpecifiedName(), names))
}

func didYouMean(prefix, word string, names []string) string {
	if near := spec.Nearest(word, names); near != "" {
		return "; did you mean " + prefix + near + "?"
	}
	return ""
}

// alone refuses arguments, and the command's other flags, beside a flag that only prints something.
func alone(cmd *cobra.Command, args []string, flags ...string) (err error) {
	i := slices.IndexFunc(flags, cmd.Flags().Changed)
	if i < 0 {
		return nil
	}
	if len(args) > 0 {
		return usagef("--%s takes no FILE", flags[i])
	}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Changed && f.Name != flags[i] {
			err = usagef("--%s and --%s cannot be used together", flags[i], f.Name)
		}
	})
	return err
}

// explainPath adds the next step to an error about a file, unless it has one.
func explainPath(err error) error {
	if _, ok := errors.AsType[*fs.PathError](err); !ok || strings.Contains(err.Error(), "\nhelp: ") {
		return err
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w\nhelp: check the path and that its folder exists; a relative one starts at the current folder", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w\nhelp: give this user access to it, or name another path", err)
	case errors.Is(err, syscall.EISDIR):
		return fmt.Errorf("%w\nhelp: name a file in it", err)
	}
	return err
}
