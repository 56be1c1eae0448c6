package nodes

import (
	"bytes"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"

	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/tests/clouds/eks"
)

//go:embed ami
var ami embed.FS

// software returns what an image adds to a machine, by path. The broken one has no way to join.
func software(images eks.Images, image string) (files map[string][]byte, err error) {
	sources := map[string]string{"/usr/local/sbin/cloud-init": "cloud-init", "/usr/local/sbin/join-cluster": "join-cluster"}
	switch image {
	case images.AL2023, images.AL2023Next:
		sources["/usr/local/sbin/nodeadm"], sources["/etc/eks/bootstrap.sh"] = "nodeadm", "bootstrap-al2023"
	case images.AL2:
		sources["/etc/eks/bootstrap.sh"] = "bootstrap-al2"
	}
	files = map[string][]byte{}
	for path, source := range sources {
		if files[path], err = ami.ReadFile("ami/" + source); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// splitUserData returns the scripts and NodeConfigs of a MIME document, by the paths that the image looks for. It is
// done here because a machine has nothing that reads YAML.
func splitUserData(userData []byte) (map[string][]byte, error) {
	message, err := mail.ReadMessage(bytes.NewReader(userData))
	if err != nil {
		return nil, err
	}
	_, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil {
		return nil, err
	}
	parts, files := multipart.NewReader(message.Body, parameters["boundary"]), map[string][]byte{}
	for {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // A document that is cut short gives a wrapped one.
			return files, nil
		} else if err != nil {
			return nil, err
		}
		var body io.Reader = part
		if part.Header.Get("Content-Transfer-Encoding") == "base64" {
			body = base64.NewDecoder(base64.StdEncoding, part)
		}
		content, readErr := io.ReadAll(body)
		kind, _, err := mime.ParseMediaType(part.Header.Get("Content-Type"))
		path := fmt.Sprintf("/var/lib/cloud/instance/parts/%03d", len(files))
		switch kind {
		case "text/x-shellscript":
			files[path+".sh"] = content
		case "application/node.eks.aws":
			files[path+".json"], err = yaml.YAMLToJSONStrict(content)
		}
		if err := errors.Join(readErr, err); err != nil {
			return nil, err
		}
	}
}
