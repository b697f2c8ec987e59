from rfb_assets.queries.requests import ChangesRequest
from rfb_assets.synthetic.sanctions import build_sanction_row
from rfb_assets.watchlists.editing import save_watchlist
from rfb_assets.watchlists.sanction_alerts import send_sanction_alerts
from rfb_assets.watchlists.store import WatchlistStore
from tests.sanctions.conftest import END, OTHER_UNREGISTERED_CNPJ, format_relative_date
from tests.watchlists.conftest import immediate_retries, mailbox  # noqa: F401


def test_a_new_sanction_alerts_only_the_watchlists_that_have_its_company_and_only_once(
    environment_without_lists,
    sample_companies,
    mailbox,  # noqa: F811
):
    settings = environment_without_lists.load_settings()
    for name, fields in {
        "lista": {"cnpjs": [sample_companies.clean, sample_companies.sanctioned, sample_companies.ended]},
        "outra": {"cnpjs": [sample_companies.sanctioned]},
        "baixadas": {"situacao": "baixada", "tipo": "baixa"},
    }.items():
        save_watchlist(WatchlistStore(settings), name, ChangesRequest.parse(**fields), [mailbox.url])
    environment_without_lists.refresh(rows := sample_companies.build_rows())
    assert send_sanction_alerts(settings) == 0  # the first load has no new sanctions

    rows += [
        build_sanction_row("CNEP", 4, sample_companies.clean, "D"),
        build_sanction_row("CEIS", 5, sample_companies.ended, "E", {END: format_relative_date(-1)}),
        build_sanction_row("CEIS", 6, OTHER_UNREGISTERED_CNPJ, "F"),
    ]
    environment_without_lists.refresh(rows)
    environment_without_lists.refresh(rows)  # an interrupted run sent no alert
    assert (send_sanction_alerts(settings), send_sanction_alerts(settings)) == (1, 0)
    assert mailbox.subjects == ["lista: 1 new sanction"]
    body = mailbox.messages[0].get_body(("plain",)).get_content()
    assert f"{sample_companies.clean} {sample_companies.names[sample_companies.clean]}: Multa (CNEP)" in body
    assert [part.get_filename()[-5:] for part in mailbox.messages[0].iter_attachments()] == [".xlsx"]

    environment_without_lists.refresh([*rows, build_sanction_row("CEIS", 7, sample_companies.closed, "G")])
    send_sanction_alerts(settings)
    assert mailbox.subjects[1:] == ["baixadas: 1 new sanction"]
