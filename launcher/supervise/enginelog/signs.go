package enginelog

// phases are the steps of vLLM's start in order, each with the texts that show that it has begun.
var phases = []struct {
	name  string
	texts []string
}{
	{"launching", nil},
	{"loading weights", []string{"Loading model from scratch", "Starting to load model"}},
	{"compiling and profiling", []string{"Model loading took"}},
	{"warming up", []string{" KV cache size: "}},
	{"opening the API", []string{"Starting vLLM server", "Starting vLLM API server"}},
}

// A sign is a text in the log that explains a failure.
type sign struct {
	texts []string
	fix   string
	// incurable says that a start that fails so will do so again.
	incurable bool
}

// signs lists causes before the summaries that follow them in a log.
var signs = [...]sign{
	{texts: []string{"less than desired GPU memory utilization"},
		fix: "Something else holds the GPU's memory. Find it with nvidia-smi and stop it, or lower --gpu-memory-utilization."},
	{texts: []string{"unrecognized arguments", ": error: argument "}, incurable: true,
		fix: "The engine does not accept this flag. Correct it, or install a release that has it."},
	{texts: []string{"ImportError: cannot import name"}, incurable: true,
		fix: "Two Python packages do not fit together, often vLLM and LMCache. Install releases that were made for each other."},
	{texts: []string{"must be divisible by tensor parallel size"}, incurable: true,
		fix: "Choose a --tensor-parallel-size that divides the model's attention heads."},
	{texts: []string{"is greater than the derived max_model_len"}, incurable: true,
		fix: "Lower --max-model-len to what the model supports."},
	{texts: []string{"larger than the available KV cache"}, incurable: true,
		fix: "Lower --max-model-len, or raise --gpu-memory-utilization."},
	{texts: []string{"No available memory for the cache blocks"}, incurable: true,
		fix: "The weights leave no room for a KV cache. Raise --gpu-memory-utilization, or use more GPUs or a quantized model."},
	{texts: []string{"CUDA out of memory", "not enough GPU memory"}, incurable: true,
		fix: "If the weights did not load, use more GPUs or a quantized model. Otherwise lower --gpu-memory-utilization, --max-num-seqs or --max-num-batched-tokens."},
	{texts: []string{"Address already in use"}, incurable: true,
		fix: "Another program has the port. Stop it, or choose another port."},
	{texts: []string{"No space left on device"},
		fix: "Free space in the download folder, in the compile cache under the home folder, or in /dev/shm."},
	{texts: []string{"NCCL error", "Watchdog caught collective operation timeout"},
		fix: "The GPUs lost touch with each other. Look for Xid lines in dmesg, give a container a large /dev/shm, and set NCCL_DEBUG=INFO."},
	{texts: []string{"CUDA error"},
		fix: "Look for Xid lines in dmesg. If there are none, try another release of the engine."},
}

// mentions mark a line that names an error and is not its cause: a summary of
// another line, or a remark.
var mentions = []string{
	"Engine core initialization failed", "EngineDeadError", "initialization failed due to an exception in a background process",
	"validation error for", "WARNING ", "INFO ",
}

// death is how vLLM reports the end of its core or a worker. It is the cause only
// if no exception came first.
const (
	death    = "died unexpectedly"
	deathFix = "A process of the engine ended without an error of its own. Look for an out-of-memory kill or a segfault in dmesg."
)
