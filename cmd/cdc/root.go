package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cdc/pipeline/spec"
)

const defaultSettingsFile = ".cdc.yaml"

var (
	settingKeys  = []string{"color", "log-format", "verbose", "yes", "lint.format", "lint.ignore", "lint.target"}
	settingsHelp = "that file is YAML, and may set " + spec.Either(settingKeys)
)

// builtInExamples are for the commands that cobra adds.
var builtInExamples = map[string]string{
	"help":                  "cdc help flink export",
	"completion":            "cdc completion zsh > ~/.zfunc/_cdc",
	"completion bash":       "cdc completion bash > ~/.local/share/bash-completion/completions/cdc",
	"completion fish":       "cdc completion fish > ~/.config/fish/completions/cdc.fish",
	"completion powershell": "cdc completion powershell | Out-String | Invoke-Expression",
	"completion zsh":        "cdc completion zsh > ~/.zfunc/_cdc",
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "cdc",
		Short: "Write, check, run, watch and prove change-data-capture pipelines",
		Long: `cdc writes, checks, runs, watches and proves change-data-capture pipelines described in Flink CDC's YAML.

Exit codes: 0 success, 1 findings or differences, 2 could not do the job.`,
		Example: `  cdc dev --demo
  cdc init orders.yaml && cdc lint --connect orders.yaml && cdc run orders.yaml`,
		Version:           buildVersion(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.readSettings,
	}
	root.SetIn(a.in)
	root.SetOut(a.out)
	root.SetErr(a.err)

	flags := root.PersistentFlags()
	flags.String("config", "", "the tool's settings `file` (default "+defaultSettingsFile+", if there is one)")
	flags.String("color", "auto", "when to use colour: auto, always or never")
	flags.String("log-format", "text", "how logs and progress are written to stderr: text or json")
	flags.BoolP("yes", "y", false, "answer yes to every confirmation")
	flags.BoolP("verbose", "v", false, "log details to stderr")

	root.AddCommand(
		a.devCommand(),
		a.runCommand(),
		a.lintCommand(),
		a.initCommand(),
		a.planCommand(),
		a.statusCommand(),
		a.backfillCommand(),
		a.savepointCommand(),
		a.purgeCommand(),
		a.retireCommand(),
		a.reconcileCommand(),
		a.flinkCommand(),
		a.versionCommand(),
		a.apartCommand(),
		manPagesCommand(),
	)
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for path, example := range builtInExamples {
		cmd, _, _ := root.Find(strings.Fields(path))
		cmd.Example = "  " + example
	}
	help, _, _ := root.Find([]string{"help"})
	help.Args = helpTopic
	completion, _, _ := root.Find([]string{"completion"})
	asGroup(completion)
	root.SetFlagErrorFunc(explainFlag)
	return root
}

// readSettings joins the global flags, the CDC_* variables and the settings file, in that order of precedence.
func (a *app) readSettings(cmd *cobra.Command, _ []string) error {
	s := a.settings
	s.SetEnvPrefix("cdc")
	s.SetEnvKeyReplacer(strings.NewReplacer(".", "_", "-", "_"))
	s.AutomaticEnv()
	if err := s.BindPFlags(cmd.Root().PersistentFlags()); err != nil {
		return err
	}
	if err := cmd.ValidateFlagGroups(); err != nil { // cobra does so only later, when it would not count as a usage error
		return err
	}
	a.started = true
	named := s.GetString("config")
	s.SetConfigType("yaml")
	s.SetConfigFile(defaultSettingsFile)
	s.SetConfigFile(named) // an empty name leaves the default
	if err := s.ReadInConfig(); err != nil && (named != "" || !errors.Is(err, fs.ErrNotExist)) {
		return fmt.Errorf("cannot read the settings in %s: %w\nhelp: %s", s.ConfigFileUsed(), err, settingsHelp)
	}
	for _, key := range slices.Sorted(slices.Values(s.AllKeys())) {
		if key != "config" && key != "lint" && !slices.Contains(settingKeys, key) {
			return fmt.Errorf("%s: there is no setting %q\nhelp: %s", s.ConfigFileUsed(), key, settingsHelp)
		}
	}
	return errors.Join(
		oneOf("color", s.GetString("color"), "auto", "always", "never"),
		oneOf("log-format", s.GetString("log-format"), "text", "json"),
	)
}
