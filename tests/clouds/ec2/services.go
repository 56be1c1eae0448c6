package ec2

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func toJSON[T any](value T) document {
	encoded, _ := json.Marshal(value) // Replies are made of strings.
	return document(encoded)
}

func (s *Server) getCallerIdentity(r *request) (document, *Error) {
	return el("GetCallerIdentityResult", text("Account", r.Account), text("Arn", r.caller()), text("UserId", "AIDA"+r.Account)), nil
}

var imageParameter = regexp.MustCompile(`^/aws/service/eks/optimized-ami/1\.\d\d/amazon-linux-2023/(\w+)/(standard|nvidia)/recommended/image_id$`)

func imageAt(region, parameter string) string {
	if match := imageParameter.FindStringSubmatch(parameter); match != nil {
		for _, image := range Images(region) {
			if image.Arch == match[1] && image.Variant == match[2] {
				return image.ID
			}
		}
	}
	return ""
}

func (s *Server) getParameter(r *request) (document, *Error) {
	var in struct{ Name string }
	if err := json.Unmarshal(r.body, &in); err != nil {
		return "", refuse("SerializationException", "%v", err)
	}
	type parameter struct{ Name, Type, Value string }
	if id := imageAt(r.Region, in.Name); id != "" {
		return toJSON(struct{ Parameter parameter }{parameter{in.Name, "String", id}}), nil
	}
	return "", &Error{Code: "ParameterNotFound"}
}

type product struct {
	attributes map[string]string
	price      float64
}

// products lists each type several times, as the price list does. Only the first is the price of plain Linux.
func products() (all []product) {
	for _, r := range regions {
		for _, o := range where(offeringsIn(r.name), func(o offering) bool { return o.zone.index == 0 }) {
			family := "Compute Instance"
			if o.metal() {
				family += " (bare metal)"
			}
			for _, variant := range []struct {
				key, value string
				factor     float64
			}{
				{"tenancy", "Shared", 1}, {"tenancy", "Dedicated", 1.1}, {"operatingSystem", "Windows", 1.4},
				{"preInstalledSw", "SQL Web", 1.2}, {"capacitystatus", "AllocatedCapacityReservation", 0},
			} {
				attributes := map[string]string{
					"servicecode": "AmazonEC2", "productFamily": family, "regionCode": r.name, "instanceType": o.name,
					"operatingSystem": "Linux", "tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used",
					"marketoption": "OnDemand", "licenseModel": "No License required",
				}
				attributes[variant.key] = variant.value
				all = append(all, product{attributes, o.price(OnDemand) * variant.factor})
			}
		}
	}
	return all
}

func (p product) attribute(field string) string {
	for key, value := range p.attributes {
		if strings.EqualFold(key, field) {
			return value
		}
	}
	return ""
}

func (p product) document() document {
	attributes := toJSON(p.attributes)
	sku := document(fixedID("sku", string(attributes)))
	return `{"serviceCode":"AmazonEC2","product":{"sku":"` + sku + `","productFamily":` + toJSON(p.attributes["productFamily"]) +
		`,"attributes":` + attributes + `},"terms":{"OnDemand":{"` + sku + `.term":{"priceDimensions":{"` + sku +
		`.term.rate":{"unit":"Hrs","pricePerUnit":{"USD":` + toJSON(dollars(p.price)) + `}}}}}}}`
}

func (s *Server) getProducts(r *request) (document, *Error) {
	var in struct {
		ServiceCode, NextToken string
		MaxResults             int
		Filters                []struct{ Type, Field, Value string }
	}
	err := json.Unmarshal(r.body, &in)
	from, tokenErr := strconv.ParseUint(cmp.Or(in.NextToken, "0"), 10, 16)
	switch {
	case !slices.Contains([]string{"us-east-1", "eu-central-1", "ap-south-1"}, r.Region):
		return "", refuse("UnknownEndpoint", "The Pricing API has no endpoint in %s.", r.Region)
	case err != nil || tokenErr != nil || in.ServiceCode != "AmazonEC2" || in.MaxResults < 0 || in.MaxResults > 100:
		return "", refuse("InvalidParameterException", "Want the service AmazonEC2, at most 100 results, and a token from an earlier reply.")
	}
	found := products()
	for _, filter := range in.Filters {
		values := []string{filter.Value}
		if filter.Type == "ANY_OF" {
			values = strings.Split(filter.Value, ",")
		}
		found = where(found, func(p product) bool {
			return slices.ContainsFunc(values, func(v string) bool { return strings.EqualFold(v, p.attribute(filter.Field)) })
		})
	}
	var out struct {
		PriceList []document
		NextToken string `json:",omitempty"`
	}
	found = found[min(int(from), len(found)):]
	if size := min(cmp.Or(in.MaxResults, 100), cmp.Or(s.faults.PageSize, 100)); len(found) > size {
		found, out.NextToken = found[:size], strconv.Itoa(int(from)+size)
	}
	out.PriceList = each(found, product.document)
	return toJSON(out), nil
}
