package simengine

import "net/http"

// changes answers as for a container that has written nothing, since only volumes have files.
func (e *Engine) changes(c *call, _ *box) error { return c.reply(http.StatusOK, nil) }
