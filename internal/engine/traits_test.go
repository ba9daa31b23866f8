package engine

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestMergeTraits(t *testing.T) {
	for _, tc := range []struct{ name, one, other, want string }{
		{"agreement, in fields of any age", `{"Driver":"a","New":{"x":1}}`, `{"Driver":"a","New":{"x":1}}`,
			`{"Driver":"a","New":{"x":1},"Warnings":null}`},
		{"disagreement", `{"Driver":"a","Debug":true,"New":1}`, `{"Driver":"b","Debug":false}`, `{"Warnings":null}`},
		{"what is about one engine", `{"ID":"a","NFd":1,"ExperimentalBuild":true}`,
			`{"ID":"a","NFd":1,"ExperimentalBuild":true}`, `{"Warnings":null}`},
		{"capabilities", `{"SwapLimit":false,"PidsLimit":false}`, `{"SwapLimit":true,"PidsLimit":false}`,
			`{"SwapLimit":true,"PidsLimit":false,"Warnings":null}`},
		{"runtimes and plugins",
			`{"Runtimes":{"runc":{"path":"a"}},"Plugins":{"Log":["a"],"Volume":null}}`,
			`{"Runtimes":{"runc":{"path":"b"},"gpu":{"path":"c"}},"Plugins":{"Log":["b","a"],"Volume":["v"]}}`,
			`{"Runtimes":{"runc":{},"gpu":{"path":"c"}},"Plugins":{"Log":["a","b"],"Volume":["v"]},"Warnings":null}`},
		{"one rootless node", `{"SecurityOptions":["name=seccomp","name=rootless"]}`, `{"SecurityOptions":["name=seccomp"]}`,
			`{"SecurityOptions":["name=seccomp"],"Warnings":null}`},
		{"warnings", `{"Warnings":["a","b","API is accessible on x"]}`, `{"Warnings":["b","API is accessible on x"]}`,
			`{"Warnings":["b"]}`},
	} {
		merged := MergeTraits([]Shared{traitsOf(gjson.Parse(tc.one)), traitsOf(gjson.Parse(tc.other))})
		equal(t, tc.name, merged.String(), tc.want)
	}
}
