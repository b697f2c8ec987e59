def test_the_example_of_each_post_route_is_a_valid_request(client):
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    examples = {
        path: route["post"]["requestBody"]["content"]["application/json"]["example"]
        for path, route in paths.items()
        if "post" in route and "{" not in path
    }
    assert len(examples) >= 10
    assert [path for path, example in examples.items() if client.post(path, json=example).status_code == 400] == []
