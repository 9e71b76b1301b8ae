package recipes

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpubooster/internal/yamlfile"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func shared(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../../../shared/data/recipes", path))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("TensorRT-LLM's files are not here")
	}
	return must(text, err)
}

func repository(t *testing.T, files map[string]string) *os.Root {
	root := must(os.OpenRoot(t.TempDir()))
	t.Cleanup(func() { _ = root.Close() })
	for path, text := range files {
		if err := errors.Join(root.MkdirAll(filepath.Dir(path), 0o755), root.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func recipe(concurrency int, more string) string {
	return fmt.Sprintf("- model: openai/gpt-oss-120b\n  gpu: H200_SXM\n  isl: 1024\n  osl: 8192\n  concurrency: %d\n  num_gpus: 2\n  config_path: a.yaml\n%s", concurrency, more)
}

func generate(database string, tables Tables, root *os.Root) ([]File, error) {
	all, err := Read(strings.NewReader(database))
	if err != nil {
		return nil, err
	}
	list, err := TestList(Select(all), tables)
	if err != nil {
		return nil, err
	}
	configs, err := Configs(Select(all), tables, root)
	return append(configs, list), err
}

func TestTheListEqualsTensorRTLLMsBelowItsHeader(t *testing.T) {
	keys := Select(must(Read(bytes.NewReader(shared(t, "examples/configs/database/lookup.yaml")))))
	_, got, _ := strings.Cut(string(must(TestList(keys, Tables{})).Content), "\n\n")
	_, want, _ := strings.Cut(string(shared(t, "expected/llm_config_database.yml")), "\n\n")
	if diff := cmp.Diff(want, got); diff != "" || strings.Count(got, "::test_e2e[") != 96 {
		t.Errorf("%d tests: %s", len(keys), diff)
	}
}

// Five of the 42 recipes' files are at hand. The others are cut out of the expected items.
func TestTheH200FileEqualsTensorRTLLMs(t *testing.T) {
	want := string(shared(t, "expected/config_database_h200_sxm.yaml"))
	items := strings.Split(want, "\n- name: ")[1:]
	keys := slices.DeleteFunc(Select(must(Read(bytes.NewReader(shared(t, "examples/configs/database/lookup.yaml"))))), func(k Key) bool { return k.GPU != "H200_SXM" })
	files, originals := map[string]string{}, 0
	for i, k := range keys {
		_, options, _ := strings.Cut(items[i], "match_mode: scenario\n")
		options, _, _ = strings.Cut(options, "  client_configs:")
		files[k.ConfigPath] = strings.Replace(options, "    enable_block_reuse: false\n", "", 1)
		if text, err := os.ReadFile(filepath.Join("../../../shared/data/recipes", k.ConfigPath)); err == nil {
			files[k.ConfigPath] = string(text)
			originals++
		}
	}
	got := must(Configs(keys, Tables{}, repository(t, files)))[0]
	if diff := cmp.Diff(want, string(got.Content)); diff != "" || originals != 5 || len(keys) != 42 || got.Name != "config_database_h200_sxm.yaml" {
		t.Errorf("%s, %d items, %d from their own files: %s", got.Name, len(keys), originals, diff)
	}
}

func TestSelect(t *testing.T) {
	for want, database := range map[string]string{
		"8 Low Latency;":                     recipe(8, ""),
		"9 Balanced;":                        recipe(9, ""),
		"31 Balanced;":                       recipe(31, ""),
		"32 High Throughput;":                recipe(32, ""),
		"16 Min Latency;128 Max Throughput;": recipe(128, "") + recipe(16, ""),
		"4 Min Latency;16 Balanced;128 Max Throughput;": recipe(128, "") + recipe(16, "") + recipe(32, "") + recipe(4, ""),
		"4latency Min Latency;4balanced Balanced;4throughput Max Throughput;": recipe(4, "  profile: throughput\n") +
			recipe(4, "  profile: latency\n  arch: GptOssForCausalLM\n") + recipe(4, "  profile: balanced\n"),
	} {
		keys := Select(must(Read(strings.NewReader(database))))
		var got strings.Builder
		for _, k := range keys {
			fmt.Fprintf(&got, "%d%s %s;", k.Concurrency, k.Profile, k.Role)
		}
		if _, err := TestList(keys, Tables{}); got.String() != want || err != nil {
			t.Errorf("got %s, want %s: %v", &got, want, err)
		}
	}
}

func TestOptionsKeepTheirOrderAndMeaningWithReuseOff(t *testing.T) {
	const off = "kv_cache_config:\n  enable_block_reuse: false\n"
	for options, want := range map[string]string{
		"z: 1\na: 0.50 # Why.\n":                                "z: 1\na: 0.50\n" + off,
		"kv_cache_config:\nb: 'on'\nc: on\n":                    off + "b: 'on'\nc: on\n",
		"kv_cache_config: {enable_block_reuse: true, a: [1]}\n": off + "  a:\n  - 1\n",
		"a: &a {x: 1}\nkv_cache_config: *a\n":                   "a:\n  x: 1\nkv_cache_config:\n  x: 1\n  enable_block_reuse: false\n",
		"a: &a {x: 1, z: 2}\nb: {<<: *a, x: 3}\n":               "a:\n  x: 1\n  z: 2\nb:\n  z: 2\n  x: 3\n" + off,
		"a: |\n  b: c\n":                                        "a: \"b: c\\n\"\n" + off,
	} {
		file := must(generate(recipe(4, ""), Tables{}, repository(t, map[string]string{"a.yaml": options})))[0]
		_, got, _ := strings.Cut(strings.ReplaceAll(string(file.Content), "\n  ", "\n"), "match_mode: scenario\n")
		if got, _, _ = strings.Cut(got, "client_configs:"); got != want {
			t.Errorf("%q gave\n%s", options, got)
		}
	}
}

func TestAddedNamesStayText(t *testing.T) {
	for name, want := range map[string]string{"no": `"no"`, "1e3": `"1e3"`, "a: b #c": `'a: b #c'`} {
		var model Model
		var gpu GPU
		if err := errors.Join(model.UnmarshalText([]byte("openai/gpt-oss-120b="+name)), gpu.UnmarshalText([]byte("X1=*x*:"+name))); err != nil {
			t.Fatal(err)
		}
		files := must(generate(strings.Replace(recipe(4, ""), "H200_SXM", "X1", 1), Tables{[]Model{model}, []GPU{gpu}}, repository(t, map[string]string{"a.yaml": "a: 1"})))
		if files[0].Name != "config_database_x1.yaml" || !bytes.Contains(files[0].Content, []byte("model_name: "+want)) || !bytes.Contains(files[1].Content, []byte("cpu: "+want)) {
			t.Errorf("%s", files)
		}
	}
	if new(GPU).UnmarshalText([]byte("../x=*:x86_64")) == nil || new(Model).UnmarshalText([]byte("a b]=c")) == nil {
		t.Error("a name that would break a path or a test's id was taken")
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const options = "a: 1\nkv_cache_config:\n  dtype: fp8\n"
	database := recipe(4, "") + recipe(8, "")
	want := must(generate(database, Tables{}, repository(t, map[string]string{"a.yaml": options})))
	for _, save := range []func(string) string{
		func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		func(s string) string { return "# Title\n---\n" + strings.ReplaceAll(s, "\n", "  \n\n") + "---\n" },
		func(s string) string { return strings.ReplaceAll(strings.TrimSpace(s), "1024", `"1024"`) },
		func(s string) string { return "\xff\xfe" + strings.Join(strings.Split(s, ""), "\x00") + "\x00" },
	} {
		got, err := generate(save(database), Tables{}, repository(t, map[string]string{"a.yaml": save(options)}))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%q: %v %s", save(database), err, diff)
		}
	}
}

func TestBadInputNamesTheLineAndTheCause(t *testing.T) {
	root := repository(t, map[string]string{
		"a.yaml": "a: 1", "list.yaml": "- a", "own.yaml": "a: 1\ngpus: 4", "cache.yaml": "kv_cache_config: 1", "loop.yaml": "a: &a [*a]",
		"tag.yaml": "a: !!python/name:x y", "dir/x": "",
	})
	if err := root.Symlink(filepath.Join("..", filepath.Base(repository(t, map[string]string{"a.yaml": "a: 1"}).Name()), "a.yaml"), "link.yaml"); err != nil {
		t.Fatal(err)
	}
	with := func(from, to string) string { return strings.Replace(recipe(4, ""), from, to, 1) }
	tables := Tables{Models: []Model{{"openai/gpt.oss-120b", "x"}}}
	for _, c := range [][2]string{
		{"# Nothing.", "the file is empty"},
		{"a: 1", "line 1: expected a list of recipes"},
		{recipe(4, "") + recipe(8, "")[:45], "line 8: this recipe has no isl"},
		{with("  isl", "\tisl"), "indented with spaces"},
		{with("1024", "1,024"), `line 3: isl is "1,024"`},
		{recipe(4, "  arch:\n    a:\u00a01"), "no-break space; type"},
		{with("1024", "010"), `line 3: isl is "010"`},
		{recipe(0, ""), `line 5: concurrency is "0"`},
		{recipe(4, "  isl: 1\n"), `line 8: "isl" is already set on line 3`},
		{recipe(4, "---\n") + recipe(8, ""), "line 9: a second YAML document"},
		{recipe(4, "") + recipe(4, ""), "line 8: this recipe has the workload of the one on line 1"},
		{recipe(4, "  profile: latency"), "this one is alone"},
		{recipe(4, "  validated_trtllm_version: 1.2"), "both or neither"},
		{with("120b", "20b"), `--add-model "openai/gpt-oss-20b=NAME"`},
		{with("H200_SXM", "../x"), `unknown gpu "../x"`},
		{with("H200", "h200"), `did you mean "H200_SXM"?`},
		{recipe(4, "") + with("H200", "h200"), "use one spelling"},
		{recipe(4, "") + with("gpt-oss", "gpt.oss"), "would both be named"},
		{with("a.yaml", "/a.yaml"), "line 7: config_path"},
		{with("a.yaml", "dir/../a.yaml"), "line 7: config_path"},
		{with("a.yaml", `dir\a.yaml`), "forward slashes"},
		{with("a.yaml", "link.yaml"), "link.yaml: path escapes"},
		{with("a.yaml", "none.yaml"), "line 1: none.yaml: no such file"},
		{with("a.yaml", "dir"), "not a regular file"},
		{with("a.yaml", "list.yaml"), "list.yaml: line 1: expected server options"},
		{with("a.yaml", "own.yaml"), "own.yaml: line 2: gpus is set by the test"},
		{with("a.yaml", "cache.yaml"), "kv_cache_config must hold"},
		{with("a.yaml", "loop.yaml"), "too deeply nested"},
		{with("a.yaml", "tag.yaml"), "is not plain YAML"},
		{strings.Repeat(" ", 8<<20+1), "over the limit of 8.0 MiB"},
	} {
		if _, err := generate(c[0], tables, root); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.200q: got %v, want %s", c[0], err, c[1])
		}
	}
}

func FuzzDatabase(f *testing.F) {
	f.Add(recipe(4, "") + recipe(8, "  arch: x\n"))
	f.Add("- &a {model: openai/gpt-oss-120b, gpu: GB200, isl: 1, osl: 1, concurrency: 1, num_gpus: 1, config_path: a}\n- {<<: *a, isl: 2}")
	f.Fuzz(func(t *testing.T, database string) {
		all, err := Read(strings.NewReader(database))
		if err != nil {
			return
		}
		keys := Select(all)
		if list, err := TestList(keys, Tables{}); err == nil && bytes.Count(list.Content, []byte("::test_e2e[")) != len(keys) {
			t.Errorf("%d key recipes gave %s", len(keys), list.Content)
		}
	})
}

// Whatever the options, they read back as they were, with reuse off.
func FuzzOptions(f *testing.F) {
	f.Add("a: &a {x: [1, 'b', ~]}\nkv_cache_config: {<<: *a, enable_block_reuse: true}\nt: >\n  text\n")
	f.Fuzz(func(t *testing.T, text string) {
		var want map[string]any
		options, err := readYAML(strings.NewReader(text), yamlfile.Settings)
		if err != nil || yaml.Unmarshal([]byte(text), &want) != nil {
			return
		}
		item, err := serverItem(Recipe{}, Model{}, options)
		if err != nil {
			return
		}
		var got struct {
			Servers []map[string]any `yaml:"server_configs"`
		}
		written := must(marshal("", serverFile{[]*yaml.Node{item}}))
		if err := yaml.Unmarshal(written, &got); err != nil {
			t.Fatalf("%v in\n%s", err, written)
		}
		for key, value := range want {
			if key != "kv_cache_config" && fmt.Sprint(got.Servers[0][key]) != fmt.Sprint(value) {
				t.Errorf("%q was %v, in\n%s", key, value, written)
			}
		}
		if !strings.Contains(fmt.Sprint(got.Servers[0]["kv_cache_config"]), "enable_block_reuse:false") {
			t.Errorf("reuse is on in\n%s", written)
		}
	})
}
