package sim

import (
	"encoding/json"
	"net/http"
)

// A completion is a whole reply or a chunk of one, in either API.
type completion struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []choice `json:"choices"`
	Usage   *usage   `json:"usage,omitempty"`
}

// A choice has exactly one of Text, Message and Delta.
type choice struct {
	Index        int           `json:"index"`
	Text         *string       `json:"text,omitempty"`
	Message      *chatText     `json:"message,omitempty"`
	Delta        *chatText     `json:"delta,omitempty"`
	Logprobs     *logprobs     `json:"logprobs"`
	FinishReason *finishReason `json:"finish_reason"`
}

// logprobs has the form of the completions API.
type logprobs struct {
	Tokens []string             `json:"tokens"`
	Chosen []float64            `json:"token_logprobs"`
	Top    []map[string]float64 `json:"top_logprobs"`
}

type chatText struct {
	Role    string `json:"role,omitempty"`
	Content string `json:"content"`
}

type usage struct {
	PromptTokens     int           `json:"prompt_tokens"`
	TotalTokens      int           `json:"total_tokens"`
	CompletionTokens int           `json:"completion_tokens"`
	Details          *usageDetails `json:"prompt_tokens_details,omitempty"`
}

type usageDetails struct {
	CachedTokens int `json:"cached_tokens"`
}

type modelList struct {
	Object string      `json:"object"`
	Data   []modelCard `json:"data"`
}

type modelCard struct {
	ID          string `json:"id"`
	Object      string `json:"object"`
	Created     int64  `json:"created"`
	OwnedBy     string `json:"owned_by"`
	Root        string `json:"root"`
	MaxModelLen int    `json:"max_model_len"`
}

type tokenization struct {
	Count       int      `json:"count"`
	MaxModelLen int      `json:"max_model_len"`
	Tokens      []uint32 `json:"tokens"`
}

// An apiError is a refusal. Code is also its HTTP status.
type apiError struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    int     `json:"code"`
}

type errorBody struct {
	Error *apiError `json:"error"`
}

// unauthorizedBody differs from errorBody because it does in vLLM.
type unauthorizedBody struct {
	Error string `json:"error"`
}

// badRequest blames the given parameter, or none if it is empty.
func badRequest(param, message string) *apiError {
	e := &apiError{Message: message, Type: "BadRequestError", Code: http.StatusBadRequest}
	if param != "" {
		e.Param = &param
	}
	return e
}

func (e *apiError) write(w http.ResponseWriter) { writeJSON(w, e.Code, errorBody{e}) }

func writeJSON[B completion | modelList | tokenization | errorBody | unauthorizedBody](w http.ResponseWriter, status int, body B) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	// Only a client that has gone can make this fail.
	_ = json.NewEncoder(w).Encode(body)
}
