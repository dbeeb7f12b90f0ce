package main

import (
	"testing"

	"github.com/spf13/pflag"
)

func TestDoctorCommand_AcceptsEveryFlagOfTheAgent(t *testing.T) {
	doctor := newDoctorCommand()
	newAgentCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		if actual := doctor.Flags().Lookup(flag.Name); actual == nil || actual.Value.Type() != flag.Value.Type() {
			t.Errorf("doctor has %+v, expected the %s flag --%s", actual, flag.Value.Type(), flag.Name)
		}
	})
}
