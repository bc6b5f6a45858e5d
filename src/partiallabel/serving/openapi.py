"""The OpenAPI document of a service, and the page that shows it.

Both name the run's columns and classes. Like an export, they show no value of the training rows.
"""

import json
import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from partiallabel import __version__
from partiallabel.serving.bodies import MOST_BYTES
from partiallabel.serving.rows import MOST_CHARACTERS, MOST_PIXELS
from partiallabel.serving.service import Service

# The page may load nothing, and may send requests only to the service.
PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'"
)
# For each column type: the JSON types of a cell, what it holds, and an example.
_CELLS: dict[str, tuple[list[str], str, Any]] = {
    "number": (["number", "string", "boolean"], "A number. A string may add a unit.", None),
    "category": (
        ["string", "number", "boolean", "array"],
        "A category, spelt as in the training data.",
        None,
    ),
    "date": (["string"], "A date or a time, such as 2026-12-31 23:59.", None),
    "duration": (["string"], "A duration, such as 1:02:03.", None),
    "text": (["string"], "A text.", "An example text."),
    "image": (["string"], "An image file in base64, or as a data URL.", None),
}
_OTHER_CELL = (
    ["string"],
    "A value, written as in the training data.",
    None,
)  # An extension may add a column type.
# The first pattern that matches the name of a prediction's field describes the field.
_FIELDS = {
    "id": "The id that was sent with the row. Without one, the row's position, counting from 0.",
    "label": "The class, or the tags as a|b. It is empty below --min-confidence, or without a tag.",
    "confidence": "The probability that the label is right.",
    "best_class": "The predicted class, even if its probability is below --min-confidence.",
    "best_class_confidence": "The probability of best_class.",
    "unfamiliarity": "How unlike the training rows this row is. Above 0.95 is unusual.",
    "set_group": "The smallest group of the taxonomy that holds the set.",
    "score": "The expected value on the scale of the classes.",
    "probability_.*": "The probability of this tag.",
    "(.*_)?probabilities": "The probability of each class or tag.",
    "(.*_)?set": "Classes, as a|b. The share --coverage of such sets contains the true class.",
    r"rank_\d+": "The likeliest group at this rank of the taxonomy.",
    ".*_confidence": "The probability that this answer is right.",
    ".*": "The label for this question.",
}


def _cell_schema(column_type: str, length: int | None) -> dict[str, Any]:
    if length:
        return {
            "type": ["array", "null"],
            "description": f"A list of {length:,} numbers.",
            "items": {"type": ["number", "null"]},
            "minItems": length,
            "maxItems": length,
        }
    types, description, _ = _CELLS.get(column_type, _OTHER_CELL)
    encoding = {"contentEncoding": "base64"} if column_type == "image" else {}
    return {"type": [*types, "null"], "description": description} | encoding


def _field_schema(name: str, example: Any) -> dict[str, Any]:
    description = next(text for key, text in _FIELDS.items() if re.fullmatch(key, name, re.S))
    if isinstance(example, dict):
        properties = {key: {"type": "number"} for key in example}
        return {"type": ["object"], "description": description, "properties": properties}
    types = ["string"] if isinstance(example, str) else ["number", "null"]
    return {"type": types, "description": description}


def _object(properties: dict[str, Any], optional: str = "") -> dict[str, Any]:
    required = [name for name in properties if name != optional]
    return {"type": "object", "properties": properties, "required": required}


def _list_of(schema_name: str) -> dict[str, Any]:
    return {"type": "array", "items": {"$ref": f"#/components/schemas/{schema_name}"}}


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _request_body(service: Service) -> dict[str, Any]:
    example = {name: _CELLS.get(kind, _OTHER_CELL)[2] for name, kind in service.columns.items()}
    rows = _list_of("Row") | {"maxItems": service.most_rows}
    schema = _object({"rows": rows}) | {"additionalProperties": False}
    content = {"application/json": {"schema": schema, "example": {"rows": [example]}}}
    if "image" in service.columns.values():
        field = {"type": "string"}
        file = field | {"format": "binary", "contentMediaType": "application/octet-stream"}
        form = {
            name: {"type": "array", "items": file if kind == "image" else field}
            for name, kind in service.columns.items()
        }
        content["multipart/form-data"] = {"schema": _object(form)}
    return {"required": True, "content": content}


def _responses(service: Service) -> dict[str, Any]:
    limits = [f"{MOST_BYTES:,} bytes", f"{service.most_rows:,} rows"]
    limits += [f"{MOST_CHARACTERS:,} characters of text"] * ("text" in service.columns.values())
    limits += [f"{MOST_PIXELS:,} pixels"] * ("image" in service.columns.values())
    errors = {
        "400": "The body is not valid JSON, or not a valid form.",
        "408": "The body did not arrive in time.",
        "413": f"The request exceeds a limit: {', '.join(limits)}.",
        "422": "A column is missing, or a cell cannot be read.",
        "503": "The queue is full. Try again after the seconds in Retry-After.",
    }
    notes = {"type": "array", "items": {"type": "string"}}
    answer = _object({"predictions": _list_of("Prediction"), "notes": notes}, optional="notes")
    return {"200": _response("A prediction for each row, in order.", answer)} | {
        status: _response(description, {"$ref": "#/components/schemas/Error"})
        for status, description in errors.items()
    }


def document(service: Service) -> dict[str, Any]:
    """Return the service's description in OpenAPI 3.1."""
    row = {n: _cell_schema(kind, service.vectors.get(n)) for n, kind in service.columns.items()}
    prediction = {name: _field_schema(name, value) for name, value in service.example.items()}
    health = _response("The model is loaded.", _object({"status": {"const": "ok"}}))
    predict = {
        "operationId": "predict",
        "summary": "Label rows.",
        "requestBody": _request_body(service),
        "responses": _responses(service),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "A partiallabel model", "version": __version__},
        "paths": {
            "/predict": {"post": predict},
            "/health": {"get": {"operationId": "health", "responses": {"200": health}}},
        },
        "components": {
            "schemas": {
                "Row": _object(row),
                "Prediction": _object(prediction),
                "Error": _object({"error": {"type": "string"}}),
            }
        },
    }


def page(description: dict[str, Any]) -> str:
    """Return a self-contained page that shows an OpenAPI `document`, and can send a request."""
    environment = Environment(
        loader=PackageLoader("partiallabel.serving"), autoescape=True, undefined=StrictUndefined
    )
    predict = description["paths"]["/predict"]["post"]
    schemas, bodies = description["components"]["schemas"], predict["requestBody"]["content"]
    columns = schemas["Row"]["properties"]
    return environment.get_template("docs.html").render(
        title=description["info"]["title"],
        columns=columns,
        images=[name for name, schema in columns.items() if "contentEncoding" in schema],
        fields=schemas["Prediction"]["properties"],
        responses=predict["responses"],
        example=json.dumps(bodies["application/json"]["example"], indent=1, ensure_ascii=False),
    )
