package redact_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"nightjar/internal/redact"
)

// Each @@ stands for a credential.
var spellings = []string{
	"script: HF_TOKEN=@@ ./bench.sh", "   api-key: @@\n   slots: 4", `api_key: "@@" # ours`, "PGPASSWORD=@@; psql",
	"vllm serve m --api-key @@ --port 1", "--api-key=@@", "--hf-token \\\n+    '@@' \\", `["--api-key", "@@"]`,
	"   - --api-key\n   - @@\n", "-  - --api-key\n-  - \"@@\"\n", "[--api-key, @@]", "--api-key ${KEY:-@@} --x",
	"   - name: HF_TOKEN\n     value: @@\n", `{name: HF_TOKEN, value: "@@"}`, "${HF_TOKEN:-@@}", "apiKey: >-\n   @@\n",
	`{"client_secret":"@@","n":1}`, `"x\napi-key: \"@@\"\n"`, "Namespace(api_key=['@@'], port=1)", "{'hf_token': '@@'}",
	`os.environ["HF_TOKEN"] = "@@"`, "PIP_INDEX_URL=https://ci:@@@index.invalid/simple", "redis://:@@@cache:6379",
	`-H "Authorization: Bearer @@"`, "GET /v1?access_token=@@ HTTP/1.1", "password: &shared @@",
	"DB_PASS: @@", "MYSQL_PWD=@@ mysql",
}

func TestText_FindsEachSpelling(t *testing.T) {
	for _, spelling := range spellings {
		for _, value := range []string{"s3cr3tValue01", "p4$s.w0rd+x=="} {
			want := strings.Replace(spelling, "@@", redact.Placeholder, 1)
			got := redact.Text(strings.Replace(spelling, "@@", value, 1))
			if got != want || redact.Text(got) != got {
				t.Errorf("%q became %q, and then %q", spelling, got, redact.Text(got))
			}
		}
	}
}

func TestText_FindsShapes(t *testing.T) {
	body := strings.Repeat("Ab1", 12)
	for _, text := range []string{
		"saw ghp_" + body, "-hf_" + body, "sk-proj-" + body, "https://" + body + "@example.com",
		"https://hooks.slack.com/services/T0/B0/" + body, "+-----BEGIN RSA PRIVATE KEY-----\n+" + body + "\n+" + body + "\n",
		"https://example.com/m?X-Amz-Expires=60&X-Amz-Signature=" + body, "https://example.com/m?sig=%2B" + body + "%3D&sp=r",
	} {
		if got := redact.Text(text); strings.Contains(got, "Ab1") || !redact.Shaped(text) {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestText_SparesWhatIsNoCredential(t *testing.T) {
	for _, text := range []string{
		"HF_TOKEN=$HF_TOKEN", `--api-key "${KEY}"`, "token: ${{ secrets.HF }}", "api_key=None", "API_KEY=EMPTY",
		"max-num-batched-tokens: 131072000", "--tokenizer org/model-name", "eos_token: '<|endoftext|>'",
		"--allow-credentials --port 8000", "time_per_output_token=0.01234567", "token_file: /etc/nightjar/token",
		"secret: unknown key", "registry:5000/team/secret:v1.2.3-cu129", "https://user:$PASSWORD@example.com",
		"sk-learn-style-recipe-for-h200", "api-key:\n  slots: 40000000", "http://127.0.0.1:8000/a@b",
		"PWD=/home/team/recipes", "VLLM_FUSION_PASS=1", "post_grad_custom_post_pass: my.module", "signature=out-of-memory",
	} {
		if got := redact.Text(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestRedactor_FindsValuesAnywhere(t *testing.T) {
	values := redact.In([]string{
		"HF_TOKEN=abcdefgh", "--api-key=abcdefghij", "APP_PRIVATE_KEY=first line\r\nsecond line\n",
		"INDEX=https://ci:p%40ss-word@example.com", "MAX_NUM_TOKENS=131072", "TOKENIZER=org/model", "API_KEY=EMPTY",
	})
	got := redact.New(values).Replace("abcdefghij abcdefgh > second line p@ss-word 131072 org/model EMPTY")
	if want := "[redacted] [redacted] > [redacted] [redacted] 131072 org/model EMPTY"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestWriter_KeepsJSONWhole(t *testing.T) {
	var out strings.Builder
	w := redact.Writer(&out, []string{"HF_TOKEN=known-by-value", "DB_PASSWORD=recipes"})
	fmt.Fprintln(w, `{"env": {"A_TOKEN": "12345678", "N": "4"}, "token": 12345678, "log": "\"known-by-value\" in recipes"}`)
	fmt.Fprintln(w, "a line with known-by-value")
	want := `{"env": {"A_TOKEN": "[redacted]", "N": "4"}, "token": 12345678, "log": "\"[redacted]\" in recipes"}` +
		"\na line with [redacted]\n"
	if out.String() != want {
		t.Errorf("got %s", &out)
	}
}

func FuzzJSON(f *testing.F) {
	for _, spelling := range spellings {
		f.Add(strings.Replace(spelling, "@@", "s3cr3tValue01", 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = " " + strings.ToValidUTF8(text, "")
		data, _ := json.Marshal(map[string]string{"text": text})
		var got map[string]string
		if err := json.Unmarshal(redact.JSON(data), &got); err != nil || got["text"] != redact.Text(text) {
			t.Errorf("%q became %q: %v", text, got, err)
		}
	})
}

func BenchmarkText(b *testing.B) {
	log := strings.Repeat("INFO 10-02 [loggers.py:123] Avg generation throughput: 812.5 tokens/s, Running: 64 reqs\n", 1000)
	b.SetBytes(int64(len(log)))
	for b.Loop() {
		redact.Text(log)
	}
}
