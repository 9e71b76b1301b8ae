// Package launcher holds the commands that plan, check and supervise vLLM.
package launcher

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"gpubooster/internal/config"
	"gpubooster/internal/enginepage"
	"gpubooster/launcher/plan"
)

// Flags are the command-line flags of every command that starts vLLM. They
// override the engine section of the configuration file.
type Flags struct {
	// ConfigPath is the command's --config.
	ConfigPath string `kong:"-"`

	Profile            string           `placeholder:"NAME" help:"Built-in settings to start from: deepseek-r1-8xh100 or deepseek-r1-8xh200."`
	Model              string           `env:"MODEL_NAME" placeholder:"MODEL" help:"The model's folder, or its name on the Hugging Face Hub."`
	ServedModelName    string           `placeholder:"NAME" help:"The name that clients ask for. Default: the model."`
	Host               string           `placeholder:"ADDRESS" help:"Where vLLM listens. Default: 127.0.0.1."`
	Port               config.Count     `placeholder:"PORT" help:"vLLM's port. Default: 8000."`
	TensorParallelSize config.Count     `env:"TENSOR_PARALLEL_SIZE" placeholder:"N" help:"GPUs to split the model over. Default: 1."`
	Replicas           config.Count     `placeholder:"N" help:"Engines to start, each with its own GPUs and the next port. Default: 1."`
	DownloadDir        string           `placeholder:"DIR" help:"Folder for downloaded weights. Default: the Hugging Face cache."`
	TrustRemoteCode    bool             `help:"Let vLLM run Python code that comes with the model."`
	APIKeyFile         string           `name:"api-key-file" placeholder:"FILE" help:"File with the key that clients must send. Default: the key in VLLM_API_KEY, if any."`
	DrainTimeout       *config.Duration `placeholder:"DURATION" help:"How long running requests may take after a stop. Default: 30s."`
	VLLM               string           `name:"vllm" placeholder:"PROGRAM" help:"The vllm command, if it is not on the PATH."`
	VLLMArgs           []string         `name:"vllm-arg" sep:"none" placeholder:"FLAG" help:"Any flag of vllm serve, as in --vllm-arg=--max-model-len=8192. Repeat for each one."`

	LMCache       config.CacheMode `name:"lmcache" placeholder:"MODE" help:"Where LMCache runs: off, server or in-process. Default: off, or server if one of its settings is given."`
	ChunkSize     config.Count     `name:"lmcache-chunk-size" env:"BOOSTERCACHE_CHUNK_SIZE" placeholder:"N" help:"Tokens in a cache entry. Default: 256."`
	CPUSize       config.Size      `name:"lmcache-cpu-size" placeholder:"SIZE" help:"Host memory that LMCache takes for each GPU. Default: 5GiB."`
	LMCacheConfig string           `name:"lmcache-config" placeholder:"FILE" help:"LMCache's own configuration file. Default: the one in LMCACHE_CONFIG_FILE, if any."`
}

// Configured reports whether a flag, a variable or the file names a model or a profile.
func (f *Flags) Configured() (bool, error) {
	file, err := config.Load(f.ConfigPath)
	if err != nil {
		return false, err
	}
	return cmp.Or(f.Model, f.Profile, file.Engine.Model, file.Engine.Profile) != "", nil
}

// settings lays the flags over the configuration file. engineURL may be empty.
func (f *Flags) settings(engineURL string) (*plan.Settings, error) {
	if err := f.serveAt(engineURL); err != nil {
		return nil, err
	}
	file, err := config.Load(f.ConfigPath)
	if err != nil {
		return nil, err
	}
	return plan.NewSettings(file, f.engine(), os.Environ())
}

// inspect reads the model's configuration into the settings, and asks vLLM for its release.
func inspect(ctx context.Context, settings *plan.Settings, log *slog.Logger) (plan.Release, error) {
	var reading sync.WaitGroup
	defer reading.Wait()
	program, env := settings.Program()
	reading.Go(func() { settings.ReadModel(ctx) })
	log.Info("Asking vLLM for its flags", "program", program)
	return plan.Ask(ctx, program, env), ctx.Err()
}

// serveAt takes the host and port from --engine-url, unless their own flags are given.
func (f *Flags) serveAt(engineURL string) error {
	if engineURL == "" {
		return nil
	}
	e, err := enginepage.ParseEndpoint(engineURL)
	if f.Host = cmp.Or(f.Host, e.URL.Hostname()); err == nil && f.Port == 0 {
		err = f.Port.UnmarshalText([]byte(e.URL.Port()))
	}
	if err != nil {
		return fmt.Errorf("--engine-url: %w", err)
	}
	return nil
}

func (f *Flags) engine() config.Engine {
	return config.Engine{
		Profile: f.Profile, Model: f.Model, ServedModelName: f.ServedModelName, Host: f.Host, Port: f.Port,
		TensorParallelSize: f.TensorParallelSize, Replicas: f.Replicas, DownloadDir: f.DownloadDir, TrustRemoteCode: f.TrustRemoteCode,
		APIKeyFile: f.APIKeyFile, DrainTimeout: f.DrainTimeout, VLLM: f.VLLM, Args: f.VLLMArgs,
		LMCache: config.LMCache{Mode: f.LMCache, ChunkSize: f.ChunkSize, CPUSize: f.CPUSize, ConfigFile: f.LMCacheConfig},
	}
}
