package api

import (
	"bytes"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const manualPath = "../docs/docker-api.md"

var (
	quotedRoute = regexp.MustCompile("`((?:GET|HEAD|POST|PUT|DELETE) /[^`]*)`")
	placeholder = regexp.MustCompile(`\{\w+\}`)
)

// example turns a route into a request for it, whatever its placeholders are called.
func example(route string) string { return placeholder.ReplaceAllString(route, "x") }

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// manual returns the routes that the manual says are served, and the statuses of the others.
func manual(t *testing.T) (served map[string]bool, refused map[string]int) {
	t.Helper()
	served, refused = map[string]bool{}, map[string]int{}
	above, below, _ := strings.Cut(readFile(t, manualPath), "## Not served")
	for _, found := range quotedRoute.FindAllStringSubmatch(above, -1) {
		served[example(found[1])] = true
	}
	for row := range strings.Lines(below) {
		for _, found := range quotedRoute.FindAllStringSubmatch(row, -1) {
			answer := strings.TrimSpace(strings.Split(row, "|")[2])
			refused[example(found[1])], _ = strconv.Atoi(answer[:len("503")])
		}
	}
	return served, refused
}

// engineRoutes returns the routes of the Engine API's own definition.
func engineRoutes(t *testing.T) []string {
	t.Helper()
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/docker/docker").Output()
	if err != nil {
		t.Fatal(err)
	}
	swagger := readFile(t, filepath.Join(string(bytes.TrimSpace(dir)), "api", "swagger.yaml"))
	_, paths, _ := strings.Cut(swagger, "\npaths:\n")
	var routes []string
	var path string
	pathOrMethod := regexp.MustCompile(`(?m)^(?:  (/\S*)|    (get|head|post|put|delete)):$`)
	for _, key := range pathOrMethod.FindAllStringSubmatch(paths, -1) {
		if key[1] != "" {
			path = key[1]
		} else {
			routes = append(routes, strings.ToUpper(key[2])+" "+path)
		}
	}
	if len(routes) < 100 {
		t.Fatalf("found only %d routes in swagger.yaml", len(routes))
	}
	return routes
}

func TestManualHasEveryRouteOfTheEngineAPI(t *testing.T) {
	served, refused := manual(t)
	for _, route := range engineRoutes(t) {
		if !served[example(route)] && refused[example(route)] == 0 {
			t.Errorf("%s is not in %s", route, manualPath)
		}
	}
}

func TestManualAndRouterAgreeOnWhatIsServed(t *testing.T) {
	s := idleServer(Options{})
	served, _ := manual(t)
	unlisted := s.Routes()
	for listed := range served {
		method, path, _ := strings.Cut(listed, " ")
		row := match(s, method, path)
		if row.has(unserved) {
			t.Errorf("%s is listed as served, and is not", listed)
		}
		unlisted = slices.DeleteFunc(unlisted, func(name string) bool { return name == row.method+" "+row.pattern() })
	}
	for _, name := range unlisted {
		if !strings.HasPrefix(name, "OPTIONS ") {
			t.Errorf("%s is served, and is not in %s", name, manualPath)
		}
	}
}

func TestRoutesThatAreNotServedAnswerAsTheManualSays(t *testing.T) {
	s := idleServer(Options{})
	_, refused := manual(t)
	for listed, want := range refused {
		method, path, _ := strings.Cut(listed, " ")
		answer := httptest.NewRecorder()
		s.ServeHTTP(answer, httptest.NewRequest(method, path, nil))
		if answer.Code != want || strings.Contains(answer.Body.String(), "page not found") {
			t.Errorf("%s answers %d %s, want %d with a reason", listed, answer.Code, answer.Body, want)
		}
	}
}
