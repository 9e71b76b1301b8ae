package modelspec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpubooster/internal/files"
)

const configName, modelOptName = "config.json", "hf_quant_config.json"

// ErrNotLocal means that a model has no config.json on this host.
var ErrNotLocal = errors.New("no config.json on this host")

// Load describes a model that is given as a folder, a config.json or a name on
// the Hugging Face Hub. A name is looked up at a revision, which may be empty, in
// the Hub's cache folders, and then in Known. It downloads nothing.
func Load(model, revision string, caches ...string) (Spec, error) {
	folders, name := []string{model}, configName
	if info, err := os.Stat(model); err != nil {
		folders = snapshots(model, cmp.Or(revision, "main"), caches)
	} else if !info.IsDir() && strings.EqualFold(filepath.Ext(model), ".json") {
		folders, name = []string{filepath.Dir(model)}, filepath.Base(model)
	}

	// With --download-dir, vLLM keeps config.json in one cache and the weights in another.
	i := slices.IndexFunc(folders, func(folder string) bool { return fileSize(folder, name) >= 0 })
	if i < 0 {
		if known, isKnown := Known(model); isKnown {
			return known, nil
		}
		return Spec{}, fmt.Errorf("%s has %w", model, ErrNotLocal)
	}
	s, err := readSpec(name, func(name string) ([]byte, error) {
		return files.Head(filepath.Join(folders[i], name), maxConfigBytes+1)
	})
	if err != nil {
		return Spec{}, fmt.Errorf("%s: %w", filepath.Join(folders[i], name), err)
	}
	for _, folder := range folders {
		size, err := weightBytes(folder, s.Quantization != "")
		if err != nil {
			return Spec{}, err
		}
		if size > 0 {
			s.Weights = s.weightsOfSize(float64(size))
			break
		}
	}
	return s, nil
}

// readSpec reads a model's configuration through a function that returns its files by name.
func readSpec(name string, read func(name string) ([]byte, error)) (Spec, error) {
	text, err := read(name)
	if err != nil {
		return Spec{}, err
	}
	var whole modelConfig
	if err := decode(text, &whole); err != nil {
		return Spec{}, err
	}
	c := whole.languageModel()
	if err := c.complete(); err != nil {
		return Spec{}, err
	}
	if c.Quantization == nil {
		var file modelOptFile
		if text, err = read(modelOptName); err == nil {
			c.Quantization, err = &file.Quantization, decode(text, &file)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Spec{}, fmt.Errorf("%s: %w", modelOptName, err)
		}
	}
	return c.spec(), nil
}

// weightsOfSize divides a checkpoint's true size as the configuration does. Without
// a count, a model with experts is taken to be all experts, which never overstates
// what one GPU holds.
func (s Spec) weightsOfSize(size float64) Weights {
	switch counted := s.Weights.Total(); {
	case counted > 0:
		w := s.Weights.scaled(size / counted)
		w.Uncertainty = 0
		return w
	case s.ExpertSize > 0:
		return Weights{Experts: size}
	default:
		return Weights{Dense: size}
	}
}

func snapshots(model, revision string, caches []string) []string {
	var folders []string
	for _, cache := range caches {
		repository := filepath.Join(cache, "models--"+strings.ReplaceAll(model, "/", "--"))
		// A revision that has no reference is a commit itself.
		commit, _ := os.ReadFile(filepath.Join(repository, "refs", revision))
		folders = append(folders, filepath.Join(repository, "snapshots", cmp.Or(string(bytes.TrimSpace(commit)), revision)))
	}
	return folders
}

// fileSize follows links, and returns -1 for a file that is not there.
func fileSize(folder, name string) int64 {
	info, err := os.Stat(filepath.Join(folder, name))
	if err != nil {
		return -1
	}
	return info.Size()
}

// weightBytes returns the size of the checkpoint in a folder, or 0.
func weightBytes(folder string, quantized bool) (int64, error) {
	for _, name := range []string{"model.safetensors", "pytorch_model.bin"} {
		path := filepath.Join(folder, name+".index.json")
		index, err := readIndex(path)
		if errors.Is(err, fs.ErrNotExist) {
			if size := fileSize(folder, name); size > 0 {
				return size, nil
			}
			continue
		}
		if err != nil {
			return 0, fmt.Errorf("%s: %w", path, err)
		}
		return index.size(folder, quantized), nil
	}
	return 0, nil
}
