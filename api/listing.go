package api

// Routes names the routes that are served, for the test that holds later releases to them.
func (s *server) Routes() (names []string) {
	for _, r := range s.servedRoutes() {
		names = append(names, r.String())
	}
	return names
}
