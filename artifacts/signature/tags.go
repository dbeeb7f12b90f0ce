package signature

import (
	"regexp"
	"strconv"

	"github.com/opencontainers/go-digest"
)

// signatureTagPrefix starts every tag that ParseSubjectTag accepts.
const signatureTagPrefix = "sha256-"

// formatIndexTag returns the tag of the index that lists the referrers of subject on a registry without the referrers API.
func formatIndexTag(subject digest.Digest) string {
	return subject.Algorithm().String() + "-" + subject.Encoded()
}

// formatSimpleTag returns the tag of the manifest that holds all simple signatures of subject.
func formatSimpleTag(subject digest.Digest) string { return formatIndexTag(subject) + ".sig" }

// formatRecordTag returns the permanent tag of a manifest that holds a single signature of subject.
func formatRecordTag(subject, manifest digest.Digest) string {
	return formatIndexTag(subject) + "." + manifest.Encoded()[:16]
}

// formatReceiptTag returns the tag that says that s has signed subject in both formats. It has the form of a record's
// tag and points to simple signatures, so every version of Lading merges it and removes it like a record.
func formatReceiptTag(subject digest.Digest, s *Signer) string {
	return formatRecordTag(subject, digest.FromString(s.name))
}

// formatFirstSignerTag returns the tag of the Sigstore bundle with which s began to sign subject when that had no signature.
// It also has the form of a record's tag.
func formatFirstSignerTag(subject digest.Digest, s *Signer) string {
	return formatRecordTag(subject, digest.FromString("first "+s.name))
}

// formatMarkerTag returns the tag that points to a record of the last signer that began to update the shared tags.
func formatMarkerTag(subject digest.Digest) string { return formatIndexTag(subject) + ".last" }

// formatOverflowTag returns the tag of the index-th record, counted from 1, that an immutable shared tag could not list.
func formatOverflowTag(subject digest.Digest, index int) string {
	return formatIndexTag(subject) + "." + strconv.Itoa(index)
}

var tagPattern = regexp.MustCompile(`^sha256-([0-9a-f]{64})(?:\.sig|\.last|\.[0-9]{1,3}|(\.[0-9a-f]{16}))?$`)

// ParseSubjectTag returns the digest whose signatures tag holds, or false if tag is not a signature tag.
func ParseSubjectTag(tag string) (digest.Digest, bool) {
	match := tagPattern.FindStringSubmatch(tag)
	if match == nil {
		return "", false
	}
	return digest.NewDigestFromEncoded(digest.SHA256, match[1]), true
}

func isRecordTag(subject digest.Digest, tag string) bool {
	match := tagPattern.FindStringSubmatch(tag)
	return match != nil && match[1] == subject.Encoded() && match[2] != ""
}
