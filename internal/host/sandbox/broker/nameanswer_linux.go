package broker

import (
	"bufio"
	"encoding/json"
	"io"
)

func copyAnswers(client io.Writer, daemon io.Reader) { _, _ = io.Copy(client, daemon) }

// copyPublicRecords passes on the answers of systemd's user database as another user would get them. To root, and to
// the user that a record is about, the daemon also gives password hashes, including those of /etc/shadow.
func copyPublicRecords(client io.Writer, daemon io.Reader) {
	for answers := bufio.NewReader(daemon); ; {
		text, err := answers.ReadBytes(0)
		if err != nil {
			return
		}
		if text, err = withoutSecrets(text[:len(text)-1]); err != nil {
			return
		}
		if _, err := client.Write(append(text, 0)); err != nil {
			return
		}
	}
}

type jsonObject map[string]json.RawMessage

// withoutSecrets takes the "privileged" section out of a Varlink answer's record, and marks that as incomplete.
func withoutSecrets(text []byte) ([]byte, error) {
	var answer, parameters, record jsonObject
	err := json.Unmarshal(text, &answer)
	if err == nil && answer["parameters"] != nil {
		err = json.Unmarshal(answer["parameters"], &parameters)
	}
	if err == nil && parameters["record"] != nil {
		err = json.Unmarshal(parameters["record"], &record)
	}
	if err != nil || record["privileged"] == nil {
		return text, err
	}
	delete(record, "privileged")
	parameters["incomplete"] = json.RawMessage("true")
	if parameters["record"], err = json.Marshal(record); err != nil {
		return nil, err
	}
	if answer["parameters"], err = json.Marshal(parameters); err != nil {
		return nil, err
	}
	return json.Marshal(answer)
}
