package expiry

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
)

const setting = "notify-keyspace-events"

// ErrDisabled means that a server is not set to publish expiry events. The
// error that wraps it gives the command that turns them on.
var ErrDisabled = errors.New("expiry events are off")

// errHidden means that a server won't say whether it publishes them.
var errHidden = errors.New("the server doesn't reveal " + setting)

// checkFlags returns nil if server publishes expiry events, if need be after
// adding the flags for them when it may configure.
func checkFlags(ctx context.Context, server *redis.Client, configure bool) error {
	values, err := server.ConfigGet(ctx, setting).Result()
	if err != nil && !refused(err) {
		return err
	}
	have, ok := values[setting]
	if !ok {
		return errHidden // and setting it blind would wipe out others' flags
	}

	want := have
	if !strings.Contains(have, "E") {
		want += "E"
	}
	if !strings.ContainsAny(have, "xA") { // A stands for most classes, x among them
		want += "x"
	}
	if want == have {
		return nil
	}
	if !configure {
		return fmt.Errorf("%w: run CONFIG SET %s '%s', or pass expiry.WithConfigure()", ErrDisabled, setting, want)
	}
	if err = server.ConfigSet(ctx, setting, want).Err(); refused(err) {
		return fmt.Errorf("%w: set %s to '%s' in the server's configuration, since CONFIG SET was refused: %w", ErrDisabled, setting, want, err)
	}
	return err
}

var dbField = regexp.MustCompile(`\bdb=(\d+)`)

// channel names the channel for the expiry events of server's database. It asks
// the server which that is, because the options don't show a database selected
// in OnConnect, which is how NewFailoverClusterClient does it.
func channel(ctx context.Context, server *redis.Client) (string, error) {
	info, err := server.Do(ctx, "client", "info").Text()
	if err != nil && !refused(err) {
		return "", err
	}
	var db any = server.Options().DB
	if m := dbField.FindStringSubmatch(info); m != nil {
		db = m[1]
	}
	return fmt.Sprintf("__keyevent@%v__:expired", db), nil
}
