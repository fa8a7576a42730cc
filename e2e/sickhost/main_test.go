// Package sickhost tests ambit on a host in trouble: full disks, dead mounts, kills and shortages.
package sickhost

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
