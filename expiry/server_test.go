package expiry_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/readthrough/readthrough/expiry"
	"github.com/readthrough/readthrough/internal/redistest"
)

func TestSaysHowToTurnEventsOnAndChangesNothing(t *testing.T) {
	t.Parallel()
	for have, want := range map[string]string{"": "Ex", "xK": "xKE", "gE": "gEx", "AK": "AKE"} {
		s := redistest.Start(t, "--"+setting, have)
		err := next(t, record(t, s.Client(t), "", expiry.String).result)
		if advice := "CONFIG SET " + setting + " '" + want + "'"; !errors.Is(err, expiry.ErrDisabled) || !strings.Contains(err.Error(), advice) {
			t.Errorf("with flags %q got %v; want ErrDisabled and %s", have, err, advice)
		}
		if got := flags(t, s); got != have {
			t.Errorf("the flags went from %q to %q", have, got)
		}
	}
}

func TestAcceptsTheAliasForAllClasses(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t, "--"+setting, "AE").Client(t)
	r := listen(t, rdb)
	expire(t, rdb, "k")
	r.wantKey(t, "k")
}

func TestConfigureKeepsOtherFlagsAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "--"+setting, "Kl")
	r := listen(t, s.Client(t), expiry.WithConfigure())
	must(t, s.Restart())
	next(t, r.gaps)

	if got := string(slices.Sorted(slices.Values([]byte(flags(t, s))))); got != "EKlx" {
		t.Errorf("the flags are %q; want EKlx", got)
	}
	expire(t, s.Client(t), "k")
	r.wantKey(t, "k")
}

func TestListensWhereConfigIsRefused(t *testing.T) {
	t.Parallel()
	t.Run("by an ACL", func(t *testing.T) {
		rdb := restricted(t, redistest.Start(t, eventsOn...), 0, "-config")
		r := listen(t, rdb, expiry.WithConfigure())
		r.wantLog(t, "can't read "+setting)
		expire(t, rdb, "k")
		r.wantKey(t, "k")
	})
	t.Run("by renaming it", func(t *testing.T) {
		rdb := redistest.Start(t, "--"+setting, "Ex", "--rename-command", "CONFIG", "hidden").Client(t)
		r := listen(t, rdb)
		expire(t, rdb, "k")
		r.wantKey(t, "k")
	})
}

func TestSaysWhatToSetWhenOnlyConfigSetIsRefused(t *testing.T) {
	t.Parallel()
	rdb := restricted(t, redistest.Start(t), 0, "-config", "+config|get")
	err := next(t, record(t, rdb, "", expiry.String, expiry.WithConfigure()).result)
	if !errors.Is(err, expiry.ErrDisabled) || !strings.Contains(err.Error(), "'Ex'") || !strings.Contains(err.Error(), "NOPERM") {
		t.Fatalf("got %v; want ErrDisabled with the flags and the refusal", err)
	}
}

func TestEventsSwitchedOffForAWhileAreAGap(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t, eventsOn...).Client(t)
	r := listen(t, rdb, quick)
	must(t, rdb.ConfigSet(t.Context(), setting, "").Err())
	r.wantLog(t, "CONFIG SET")
	must(t, rdb.ConfigSet(t.Context(), setting, "Ex").Err())
	find(t, r.gaps, func(gap expiry.Gap) bool { return errors.Is(gap.Cause, expiry.ErrDisabled) })
	expire(t, rdb, "k")
	r.wantKey(t, "k")
}
