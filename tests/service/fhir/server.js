// A FHIR R4 server in memory, made of Medplum's router and validator: node server.js PORT TOKEN
import { createServer } from "node:http";
import { getStatus, indexSearchParameterBundle, indexStructureDefinitionBundle } from "@medplum/core";
import { normalizeOperationOutcome, validateResource } from "@medplum/core";
import { readJson } from "@medplum/definitions";
import { FhirRouter, MemoryRepository } from "@medplum/fhir-router";

const [port, token] = process.argv.slice(2);
indexStructureDefinitionBundle(readJson("fhir/r4/profiles-types.json"));
indexStructureDefinitionBundle(readJson("fhir/r4/profiles-resources.json"));
indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));
const { definitions } = readJson("fhir/r4/fhir.schema.json");
const router = new FhirRouter();
const store = new MemoryRepository();

// The validator checks structure, types and invariants. The schema has the codes that a status may take.
function validate(resource) {
  validateResource(resource);
  for (const [name, value] of Object.entries(resource)) {
    const allowed = definitions[resource.resourceType].properties[name]?.enum;
    if (allowed && !allowed.includes(value)) throw new Error(`${value} is no ${name}`);
  }
  resource.entry?.forEach((entry) => entry.resource && validate(entry.resource));
}

async function answer(request, body) {
  if (request.url === "/metadata") return [200, { resourceType: "CapabilityStatement", fhirVersion: "4.0.1" }];
  if (request.headers.authorization !== `Bearer ${token}`) return [401, {}];
  try {
    if (body) validate(body);
    if (request.url === "/validate") return [200, {}];
    const { method, url } = request;
    const asked = { method, url, pathname: "", params: {}, query: {}, body, config: { transactions: true } };
    const [outcome, resource] = await router.handleRequest(asked, store);
    return [getStatus(outcome), resource ?? outcome];
  } catch (error) {
    return [400, normalizeOperationOutcome(error)];
  }
}

createServer(async (request, response) => {
  const text = Buffer.concat(await request.toArray()).toString();
  const [status, content] = await answer(request, text && JSON.parse(text));
  response.writeHead(status, { "Content-Type": "application/fhir+json" }).end(JSON.stringify(content));
}).listen(port, "127.0.0.1");
