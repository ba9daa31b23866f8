package api

import (
	"context"
	"fmt"
	"net/http"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// A filterHandler serves a request whose filters have been read.
type filterHandler func(http.ResponseWriter, *request, filters.Args) error

// pruning returns the handler of a prune route. Its response lists what was deleted under key.
func pruning(key string, run func(context.Context, filters.Args) (prune.Report, error)) filterHandler {
	return func(w http.ResponseWriter, r *request, args filters.Args) error {
		for _, value := range args.Get(prune.Scope) {
			if value != prune.Available {
				return fault.Invalid("invalid filter '%s=%s': its only value is %s", prune.Scope, value, prune.Available)
			}
		}
		report, err := run(r.Context(), args)
		if err != nil && len(report.Deleted) > 0 {
			return fmt.Errorf("%w (deleted so far: %d, which freed %s)",
				err, len(report.Deleted), human.Bytes(int64(report.SpaceReclaimed)))
		}
		var document rawjson.Object
		document.Set(key, rawjson.Encode(report.Deleted))
		if key != "NetworksDeleted" { // Networks take no space.
			document.Set("SpaceReclaimed", rawjson.Encode(report.SpaceReclaimed))
		}
		return writeJSON(w, http.StatusOK, document.String(), err)
	}
}
