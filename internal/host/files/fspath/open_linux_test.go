package fspath

import "testing"

func TestOpenWithoutOpenat2FollowsNoLink(t *testing.T) { followsNoLink(t, openStepwise) }
