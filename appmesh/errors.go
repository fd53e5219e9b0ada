package appmesh

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/smithy-go"

	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

var (
	errEmptyReply  = errors.New("the reply describes no resource")
	errEndlessList = errors.New("the list gave the same page token twice")
)

func errorCode(err error) string {
	if refusal := smithy.APIError(nil); errors.As(err, &refusal) {
		return refusal.ErrorCode()
	}
	return ""
}

func notFound(err error) bool { return errorCode(err) == "NotFoundException" }

// failure classifies the error of an operation, which may be nil.
func (a api) failure(operation string, k key, err error) error {
	if err == nil {
		return nil
	}
	e := a.errorAbout(k, router.ErrRetry, "")
	e.Cause = err
	adds := strings.HasPrefix(operation, "Create") || strings.HasPrefix(operation, "Update")
	var response interface{ HTTPStatusCode() int }
	switch code := errorCode(err); {
	case code == "NotFoundException", code == "ConflictException", code == "ResourceInUseException":
		// The mesh is not as it was read, or reads have yet to catch up with a create.
		e.Cause = fmt.Errorf("%w: %w", driver.ErrConflict, err)
	case code == "ForbiddenException", code == "AccessDeniedException":
		e.Kind, e.Message = router.ErrForbidden, "the client needs the permission appmesh:"+operation
		if strings.HasPrefix(operation, "Create") {
			e.Message += ", and appmesh:TagResource to tag what it creates"
		}
		if a.MeshOwner != "" {
			e.Message += ", from its own policy and from the share of the mesh"
		}
	case errors.As(err, &response) && response.HTTPStatusCode() == http.StatusForbidden:
		e.Kind, e.Message = router.ErrForbidden, "the client's credentials were refused"
	case code == "LimitExceededException" && adds, code == "TooManyTagsException":
		e.Kind, e.Message = router.ErrUnsupported, "a quota is used up"
	case code == "BadRequestException":
		e.Kind = router.ErrRejected
	case errors.As(err, new(smithy.InvalidParamsError)):
		e.Kind = router.ErrInvalid
	}
	return e
}

// errorAbout names a route as a field of its virtual router.
func (a api) errorAbout(k key, kind error, message string) *router.Error {
	if k.kind == kindRoute {
		return &router.Error{Kind: kind, Object: a.ref(kindRouter, k.router), Field: k.name, Message: message}
	}
	return &router.Error{Kind: kind, Object: a.ref(k.kind, k.name), Message: message}
}

// conflict returns the error that makes the engine read the object again and retry.
func (a api) conflict(k key) error {
	e := a.errorAbout(k, router.ErrRetry, "")
	e.Cause = driver.ErrConflict
	return e
}

func unsupported(format string, args ...any) *router.Error {
	return &router.Error{Kind: router.ErrUnsupported, Message: fmt.Sprintf(format, args...)}
}
